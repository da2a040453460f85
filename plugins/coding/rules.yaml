# yaml-language-server: $schema=rules.schema.json
#
# Any rule that denies wins. Otherwise the first that matches does. A rule that allows must hold
# for every command and path of a call, so to allow one more command, add it to `everyday_shell`.
# A confined command runs unless a rule above `confined_shell` asks about it.

default:
  verdict: ask
  name: not_listed
  reason: this is not among the things that need no approval
  remember: true

rules:
  # What is denied.

  - name: secret
    verdict: deny
    reason: >-
      this would show a secret that it does not name. Search the directories or the kinds of file
      that you need (`grep -r --include='*.py' TEXT src`, or a glob), or name the files. It would show
    effects: shows_secret
    paths: {secret: true}

  - name: secret
    verdict: deny
    reason: &secret this path holds secrets
    paths: {secret: true, listed: false, access: read}
    commands:
      # These load, count or stage a file. They ask.
      unless:
        - name: [source, git add, git commit, wc, file, cksum, md5sum, sha1sum, sha256sum, sha512sum, shasum]
        - {name: [grep, rg], flags: [--quiet, --count, --files-with-matches, --files-without-match]}

  - name: secret
    verdict: deny
    reason: *secret
    paths: {secret: true, listed: false, access: unknown}
    commands:
      name:
        [less, more, most, bat, batcat, strings, view, vi, vim, nvim, nano, ed, ex, pr, look, yq, ag, ack,
         tar, zip, scp, rsync, sftp, nc, openssl rsa, openssl ec, openssl pkey, openssl enc, openssl base64]

  - name: secret
    verdict: deny
    reason: *secret
    tool: {not: [Bash, Monitor]}
    paths: {secret: true, listed: false, access: read}

  # An edit answers with the lines around it.
  - name: secret
    verdict: deny
    reason: *secret
    tool: [Edit, MultiEdit, NotebookEdit]
    paths: {secret: true}

  - name: secret
    verdict: deny
    reason: an agent does not change your keys and sign-ins
    paths: {secret: true, workspace: false, access: [write, delete], matches: "~/.*/"}

  - name: environment
    verdict: deny
    reason: this would show secrets from the environment
    commands:
      effects: environment
      unless: {name: printenv, operands: {any: {exists: true}, all: {matches: '^([A-Z]*PATH|[A-Z_]*(HOME|DIR|ROOT)|USER|SHELL|PWD|LANG|TERM|CI)$'}}}

  - name: forced_push
    verdict: deny
    reason: a forced push rewrites shared history (--force-with-lease asks)
    commands:
      - {name: git push, flags: [--force, --mirror]}
      - {name: git push, operands: {any: {starts_with: "+"}}}
      - {name: git push, words: {any: {matches: '(?i)^remote\..*\.(push=\+|mirror)'}}}

  - name: download_and_run
    verdict: deny
    reason: this runs a download that nobody has read
    commands: {effects: run_input, upstream: network}

  - name: git_hooks
    verdict: deny
    reason: git's hooks run later, unseen
    paths:
      access: &changes [write, delete, unknown]
      # The anchored patterns also catch moving or deleting a directory that holds one.
      matches:
        - .git/hooks/
        - .git/config
        - "**/.git/hooks/"
        - "**/.git/config*"
        - "**/.git/modules/**/hooks/"
        - "**/.git/modules/**/config"
        - .husky/
        - .githooks/
        - ~/.gitconfig
        - ~/.config/git/

  - name: git_hooks
    verdict: deny
    reason: git's hooks run later, unseen
    commands:
      - {name: git, flags: [-c], words: {any: {matches: '(?i)^(--config-env=)?core\.hookspath='}}}
      - {name: git config, effects: change, operands: {any: {matches: '(?i)^core\.hookspath$'}}}

  - name: gate_settings
    verdict: deny
    reason: an agent does not change its own gate
    paths:
      - {access: *changes, protected: true}
      - {access: *changes, glob: false, matches: [lockgate.toml, opencode.json, opencode.jsonc]}
      - access: *changes
        matches:
          - .claude/settings*.json
          - .codex/hooks.json
          - .gemini/settings.json
          - .cursor/hooks.json
          - ./.lockgate/
          - "**/.claude/settings*.json"
          - "**/.claude/hooks/"
          - "**/.codex/hooks.json"
          - "**/.codex/config.toml"
          - "**/.gemini/settings.json"
          - "**/.cursor/hooks.json"
          - /etc/claude-code/
          - /Library/Application Support/ClaudeCode/
          - .lockgate/
          - ~/.claude/settings.json
          - ~/.codex/config.toml
          - ~/.gemini/settings.json
          - ~/.cursor/hooks.json
          - ~/.cache/lockgate/
          - ~/.config/lockgate/
          - .codex/rules/
          - .gemini/policies/
          - .gemini/.env
          - .github/hooks/
          - .github/copilot/
          - "**/.codex/rules/"
          - "**/.gemini/policies/"
          - "**/.gemini/.env"
          - "**/.github/hooks/"
          - "**/.github/copilot/"
          - ./.opencode/
          - .opencode/
          - ~/.copilot/
          - ~/.config/opencode/
          - ~/.local/state/lockgate/

  - name: own_approval
    verdict: deny
    reason: an agent does not decide its own cards, or rewire its own gate
    commands:
      - name: [lockgate approvals, lockgate remembered, lockgate console, lockgate init, lockgate hook, lockgate confine]
      - {name: lockgate suggest, words: {any: {starts_with: --acc}}}
      - name: [lockgate tokens, lockgate members, lockgate profiles, lockgate bundle push, lockgate bundle activate]
      - name: [lockgate tenants, lockgate bundle rollback, lockgate bundle release, lockgate bundle revoke]
      - {effects: [network, run], words: {any: {matches: '/v1/(approvals/.*/decision|suggestions/accept|sign-in-links|remembered)'}}}

  # What asks every time.

  - name: unsandboxed
    verdict: ask
    reason: &unsandboxed this call would run outside the sandbox
    effects: leaves_confinement

  - {name: unsandboxed, verdict: ask, reason: *unsandboxed, arguments: {dangerouslyDisableSandbox: true}}
  - {name: unsandboxed, verdict: ask, reason: *unsandboxed, arguments: {sandbox_permissions: require_escalated}}

  - name: names_secret
    verdict: ask
    reason: this uses a file that holds secrets
    paths: {secret: true, unless: {listed: true, access: read, workspace: true}}

  - {name: too_large, verdict: ask, reason: this is too large to analyse, effects: past_limit}
  - {name: privilege, verdict: ask, reason: this acts as another user, commands: {effects: privilege}}
  - {name: push, verdict: ask, reason: this changes a shared repository, commands: {name: git push, effects: network}}

  # Confinement leaves the repository writable, so only these rules guard it.
  - name: discards_work
    verdict: ask
    reason: &discards this can destroy history or uncommitted work
    commands:
      - {name: git reset, flags: [--hard, --merge]}
      - {name: git reset, operands: {any: {matches: '^[$`]'}}, unless: {flags: [--soft, --mixed]}}
      - {name: [git checkout, git switch], flags: [--force, --discard-changes, -B, --force-create]}
      - name: [git checkout, git restore]
        operands: {any: {matches: '^([./]+|(\./)?\*.*|:[/!^(].*|:|\$\(git .*|\{\})$'}}
        unless: &unstages {name: git restore --staged, unless: {flags: --worktree}}
      - {name: [git checkout, git restore], flags: --pathspec-from-file, unless: *unstages}
      - {name: git clean, unless: {flags: --dry-run}}
      - {name: git branch, flags: [-D, --force]}
      - {name: git tag, flags: [--delete, --force]}
      - {name: git gc, flags: --prune}
      - {name: [git worktree remove, git submodule, git rm], flags: --force, unless: {flags: --cached}}
      - {name: git submodule deinit}
      - {name: git apply --reverse, operands: {all: "-"}}
      - {name: [git stash, git reflog], effects: delete}

  - name: discards_work
    verdict: ask
    reason: *discards
    commands: {name: [git checkout, git restore], unless: *unstages}
    paths: {root: true, access: unknown}

  - name: discards_work
    verdict: ask
    reason: *discards
    commands:
      unless:
        - &picks {name: find, flags: [-name, -iname, -path, -regex, -empty], words: {all: {not: ["*", "!", -not]}}}
        - {name: [rm, rmdir], operands: {all: "{}"}}
        - git clean --dry-run
    paths: {root: true, access: delete}

  - name: discards_work
    verdict: ask
    reason: *discards
    commands: {name: find, words: {any: rm}, unless: *picks}
    paths: {root: true}

  - name: discards_work
    verdict: ask
    reason: *discards
    commands: {name: rm, flags: --recursive, operands: {any: {matches: '^(\$\(git |(/private|/var)?/tmp/?\*?$)'}}}

  # The text still shows that every file, or the repository, is what will be removed.
  - name: discards_work
    verdict: ask
    reason: *discards
    opaque: true
    effects: delete
    arguments:
      command: {matches: '\bls(-files)?( -\w+)*\s*\|\s*xargs|[= ]["'']?\.git/?["'']?(\s|;|$)| in \*\s*;'}

  - {name: discards_work, verdict: ask, reason: *discards, tool: [Patch, Delete], paths: {root: true, access: delete}}
  - {name: discards_work, verdict: ask, reason: *discards, tool: ExitWorktree, arguments: {discard_changes: true}}

  # It may be an alias, or plumbing such as update-ref or filter-branch.
  - name: unknown_git
    verdict: ask
    reason: this git command is not known to keep history
    commands:
      name: git
      effects: unknown
      operands: {any: {exists: true}}
      unless:
        name:
          [git add, git am, git apply, git archive, git bisect, git blame, git branch, git bundle, git cat-file,
           git check-attr, git check-ignore, git check-ref-format, git checkout, git cherry, git cherry-pick, git clean,
           git clone, git commit, git commit-tree, git config, git count-objects, git describe, git diff,
           git diff-files, git diff-index, git diff-tree, git fetch, git for-each-ref, git format-patch, git fsck,
           git gc, git grep, git hash-object, git help, git init, git interpret-trailers, git lfs ls-files,
           git lfs pull, git lfs status, git log, git ls-files, git ls-remote, git ls-tree, git merge, git merge-base,
           git merge-file, git merge-tree, git mktree, git mv, git name-rev, git notes list, git notes show,
           git patch-id, git pull, git range-diff, git rebase, git reflog, git remote, git reset, git restore,
           git rev-list, git rev-parse, git revert, git rm, git shortlog, git show, git show-branch, git show-ref,
           git stash, git status, git submodule, git switch, git tag, git update-index, git var, git verify-commit,
           git verify-pack, git verify-tag, git worktree, git write-tree]

  # Code that cannot be analysed can still spell out what it does.
  - name: discards_work
    verdict: ask
    reason: &hidden_git this seems to push, or to destroy history or uncommitted work
    opaque: true
    arguments:
      command: &grave_git
        contains: git
        matches: 'git\W+(push\b|clean\W+-\w*f|stash\W+(clear|drop)|(checkout|restore)[\s",''-]+\.[\s"''])|reset\W+--hard|(rmtree|rmSync|rm -rf)\W+\.git\b'

  - {name: discards_work, verdict: ask, reason: *hidden_git, opaque: false, effects: run_input, arguments: {command: *grave_git}}
  - name: discards_work
    verdict: ask
    reason: *hidden_git
    commands: {effects: run, flags: [-c, -e, -r, --print], unless: git, words: {any: *grave_git}}

  - name: release
    verdict: ask
    reason: this is named like a script that publishes
    commands:
      - name: [npm run, pnpm, yarn, bun run, make, just, task, rake, mise, mvn, gradle, cargo, deno task]
        operands: {any: {matches: '^[^/]*((?i:(^|[^a-z])(deploy|publish|push|upload))|Deploy|Publish|Push|Upload)($|[^a-z.])|^release($|:)'}}
        unless: [cargo run, cargo test, cargo nextest, cargo bench, npm run test, pnpm test, yarn test]
      - {effects: run, words: {fields: {"0": &publishes {matches: '(^|/)(deploy|publish|release|push|upload)([-_.][^/]*)?$'}}}}
      - {name: [sh, bash, zsh], operands: {fields: {"0": *publishes}}}

  # A tool's name would stand for anything that it is given.
  - name: runs_unseen
    verdict: ask
    reason: &unseen what this runs cannot be known
    tool: [PowerShell, ShellInput, Workflow, CronCreate, RemoteTrigger]

  - name: runs_unseen
    verdict: ask
    reason: *unseen
    tool: {not: [Bash, Monitor, Skill]}
    arguments: {command: {exists: true}}

  - name: acts_outside
    verdict: ask
    reason: this tool is named like one that sends, destroys or runs code
    tool:
      matches: '^(Artifact|SendUserFile|ShareOnboardingGuide)$|^mcp__.*__(.*[_-])?(post|send|push|publish|deploy|merge|reply|comment|delete|drop|exec|execute|eval|evaluate|run_code)([_A-Z-]|$)'

  # These cannot work confined, and outside they could set up commands that run later.
  - name: changes_settings
    verdict: ask
    reason: this changes git's settings or the machine's
    commands:
      - name: [systemctl, service, launchctl, crontab, mount, umount, reboot, shutdown]
      - {name: [git config, git remote], effects: change}
      - name: [git worktree remove, git worktree move]

  # What asks, and may be remembered.

  - name: network
    verdict: ask
    reason: &network this uses the network
    remember: true
    commands:
      effects: network
      unless:
        # Confined, these reach only what the call itself starts, or what the project has installed.
        - name: curl
          hosts: [localhost, 127.0.0.1, 0.0.0.0, "[::1]"]
          only: [read, write, network]
          unless: {flags: [--request, --data, --data-raw, --form, --upload-file, --quote, --config]}
        - {name: [uv run, pnpm exec], unless: {flags: --with}}
        - name: [npx, npm exec, bunx, bun x]
          operands:
            fields:
              "0":
                [tsc, tsgo, tsx, ts-node, vitest, jest, mocha, ava, c8, nyc, playwright, cypress, eslint, prettier,
                 biome, oxlint, stylelint, knip, vite, webpack, rollup, esbuild, tsup, next, nuxt, astro, ng, nx,
                 turbo, vue-tsc, svelte-check, tailwindcss]
          unless: {flags: [--yes, --package]}

  - name: changes_machine
    verdict: ask
    reason: this could end any of your processes
    remember: true
    confined: false
    commands:
      - name: [pkill, killall]
      # A job or a variable is one that the call started.
      - {name: kill, operands: {not: {all: {matches: '^(%|\$[^(])'}}}}

  # What is allowed.

  - name: confined_shell
    verdict: allow
    tool: [Bash, Monitor]
    confined: true
    opaque: any
    commands: {unless: {effects: privilege}}
    paths:
      - &project
        workspace: true
        # An agent's other settings, and hook managers' files, can name commands that run later.
        unless:
          - {access: *changes, matches: [.git/, .codex/, .gemini/, .cursor/, "**/.claude/worktrees/**/.claude/"]}
          - {access: *changes, matches: .claude/, unless: "**/.claude/worktrees/*/"}
          - {access: *changes, matches: [.mcp.json, .pre-commit-config.yaml, .lefthook.yml]}
          - {access: *changes, glob: false, matches: lefthook.yml}
      - &agents_own
        matches:
          - ~/.claude/plans/
          - ~/.claude/projects/*/memory/
          - ~/.gemini/tmp/*/plans/
          - ~/.gemini/tmp/*/*/plans/
          - /tmp/claude-*/
          - /private/tmp/claude-*/
          - /var/folders/*/*/T/claude-*/
          - /private/var/folders/*/*/T/claude-*/
      - &reference
        access: read
        matches:
          # The agent's saved results and skills
          - ~/.claude/projects/*/*/tool-results/
          - ~/.claude/skills/
          - ~/.claude/plugins/cache/
          - ~/.claude/tasks/
          - ~/.claude/teams/
          - ~/.codex/skills/
          - ~/.agents/skills/
          - ~/.gemini/tmp/*/tool-outputs/
          - ~/.local/share/opencode/tool-output/
          # Dependencies' sources
          - ~/.cargo/registry/
          - ~/.cargo/git/checkouts/
          - ~/.rustup/toolchains/
          - ~/go/pkg/mod/
          - ~/.m2/repository/
          - ~/.gradle/caches/
          - ~/.nuget/packages/
          - ~/.pub-cache/hosted/
          - ~/.bun/install/cache/
          - ~/.nvm/versions/
          - ~/.pyenv/versions/
          - ~/.rbenv/versions/
          - ~/.asdf/installs/
          - ~/.local/share/mise/installs/
          - ~/.local/share/uv/python/
          - ~/.cache/uv/
          - ~/.cache/pypoetry/virtualenvs/
          - ~/**/site-packages/
          - /opt/**/site-packages/
          - /opt/homebrew/Cellar/
          - /usr/include/
          - /usr/lib/
          - /usr/local/go/
          - /usr/local/include/
          - /usr/local/lib/
          - /nix/store/
      - {matches: [/tmp/, /var/tmp/, /private/tmp/], workspace: false, unless: ~/}
      # The system's files and the names of any, but not what is in someone's own.
      - {access: [read, unknown], workspace: false, unless: [~/, /home/, /Users/, /root/, /mnt/, /media/, /Volumes/]}
      - {access: read, listed: true}
      # A virtual environment's programs are links to these.
      - {access: unknown, matches: "~/**/bin/*"}
      - {access: [read, unknown], matches: [~/.cargo/bin/, ~/go/bin/, ~/.local/bin/]}

  - name: everyday_shell
    verdict: allow
    tool: [Bash, Monitor]
    commands:
      - {only: [read, write, inspect], obeys: false}
      - {name: git add, only: [read, change], obeys: false}
    paths: &everyday [*project, *agents_own, *reference]

  - name: everyday_files
    verdict: allow
    tool: [Read, ReadMany, Glob, Grep, LS, LSP, Write, Edit, MultiEdit, NotebookEdit, Patch]
    paths: *everyday
    unless: {effects: delete}

  # No tool but the shell is confined. A confined shell could remove these files too.
  - {name: remove_files, verdict: allow, tool: [Patch, Delete], confined: true, paths: *project}

  - name: bookkeeping
    verdict: allow
    tool:
      [Agent, Task, AskUserQuestion, EnterPlanMode, ExitPlanMode, TodoWrite, TaskCreate, TaskGet,
       TaskList, TaskOutput, TaskStop, TaskUpdate, BashOutput, KillShell, ToolSearch, Skill, Notes,
       WaitForMcpServers, ListAgents, ListMcpResourcesTool, CronList, ReportFindings, SendMessage,
       ReadNotifications, StructuredOutput, ScheduleWakeup, SubagentHandback, RefreshMcpTools,
       ReadMcpResourceDirTool, TeamCreate, TeamDelete, EnterWorktree, ExitWorktree]

  # The rest would ask anyway. These say why.

  - {name: delete, verdict: ask, reason: this deletes, confined: false, effects: delete}
  - {name: network, verdict: ask, reason: *network, remember: true, effects: network}
  - {name: runs_later, verdict: ask, reason: this file can name commands that run later, remember: true, paths: {workspace: true, unless: *project}}
  - {name: opaque, verdict: ask, reason: what this does cannot be known, confined: false, opaque: true}
  - {name: outside_workspace, verdict: ask, reason: this is outside the workspace, remember: true, paths: {workspace: false, unless: *everyday}}
  - {name: runs_code, verdict: ask, reason: "this runs the project's code, and is not confined", remember: true, confined: false, commands: [{effects: run}, {obeys: true}]}
  - {name: unknown_command, verdict: ask, reason: this program or one of its flags is not known, remember: true, confined: false, commands: {effects: unknown}}
  - {name: changes_state, verdict: ask, reason: this changes more than the files that it names, remember: true, confined: false, commands: {effects: change, unless: git add}}
