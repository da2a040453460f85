# A policy can only tighten what the permissions allow.
default: allow

rules:
  - name: send_after_reading
    verdict: deny
    reason: nothing is sent once outside content has been read
    requires: send_external
    exercised: outside_content
