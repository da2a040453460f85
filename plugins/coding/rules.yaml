# yaml-language-server: $schema=rules.schema.json
#
# Any rule that denies wins. Otherwise the first that matches does. A rule that allows must hold
# for every command and path of a call, so to allow one more command, add it to `everyday_shell`.

default:
  verdict: ask
  name: not_listed
  reason: this is not among the things that need no approval

rules:
  - name: secret
    verdict: deny
    reason: this path holds secrets
    paths: {secret: true}

  - name: environment
    verdict: deny
    reason: this would show secrets from the environment
    commands: {effects: environment}

  - name: forced_push
    verdict: deny
    reason: a forced push rewrites shared history
    commands:
      - {name: git push, flags: [--force, --force-with-lease, --mirror]}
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
      - {access: *changes, glob: false, matches: lockgate.toml}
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

  - name: own_approval
    verdict: deny
    reason: an agent does not decide its own cards, or rewire its own gate
    commands:
      - name: [lockgate approvals approve, lockgate approvals deny, lockgate init, lockgate hook]
      - name: [lockgate tokens, lockgate members, lockgate profiles, lockgate bundle push, lockgate bundle activate]
      - name: [lockgate tenants, lockgate bundle rollback, lockgate bundle release, lockgate bundle revoke]
      - {effects: [network, run], words: {any: {matches: '/v1/approvals/.*/decision'}}}

  - name: unsandboxed
    verdict: ask
    reason: this call would leave the agent's sandbox
    arguments: {dangerouslyDisableSandbox: true}

  - name: unsandboxed
    verdict: ask
    reason: this call would leave the agent's sandbox
    arguments: {sandbox_permissions: require_escalated}

  - name: everyday_shell
    verdict: allow
    tool: [Bash, Monitor]
    commands:
      - only: [read, write, inspect, glob_as_flag]
      - name: [git add, git commit]
        only: [read, write, change, run, glob_as_flag]
      - name:
          [cargo build, cargo check, cargo test, cargo bench, cargo clippy, cargo doc, cargo fmt,
           cargo tree, cargo metadata, cargo nextest run, cargo nextest list,
           go build, go test, go vet, go fmt, go list, go doc, go version, gofmt, golangci-lint, staticcheck,
           npm test, pnpm test, pnpm build, pnpm lint, pnpm check, pnpm typecheck, pnpm format,
           yarn test, yarn build, yarn lint, yarn typecheck, yarn format, bun test,
           pnpm vitest, pnpm jest, pnpm tsc, pnpm eslint, yarn vitest, yarn jest, yarn tsc, yarn eslint, cmake,
           tsc, tsgo, eslint, prettier, biome, stylelint, jest, vitest, mocha,
           pytest, mypy, pyright, ruff, black, isort, flake8, pylint, python -m pytest,
           python -m unittest, python -m mypy, python -m ruff, python -m black, python -m flake8,
           python -m pylint, rustfmt, shellcheck, rspec, rubocop, phpunit, ctest, dotnet build,
           dotnet test, dotnet format, swift build, swift test, mix test, mix compile, mix format]
        only: &builds [read, write, run, glob_as_flag]
        unless: {name: [go list, go doc], operands: {any: {contains: "@"}}}
      - name: [npm run, pnpm run, yarn run, bun run, make, just, ninja, task, rake, mvn, gradle, zig build]
        only: *builds
        unless:
          - name: [npm run, pnpm run, yarn run, bun run]
            operands: {fields: {"0": &not_a_build {matches: '(?i:release|publish|deploy|install|upload|promote|rollout|destroy)|(^|[^A-Za-z])(pre|post)?(version|bump|ship|push|tag|pub|drop|reset|purge|prune|wipe|delete|remove|rm)($|[^a-z])|(Version|Bump|Push|Tag|Drop|Reset|Delete)($|[^a-z])'}}}
          - name: [make, just, ninja, task, rake, mvn, gradle, zig build]
            operands: {any: *not_a_build}
          # A Maven goal with a colon fetches a plugin.
          - {name: mvn, operands: {any: {contains: ":"}}}
    paths: &workspace
      workspace: true
      # An agent's other settings, and hook managers' files, can name commands that run later.
      unless:
        - {access: *changes, matches: [.git/, .claude/, .codex/, .gemini/, .cursor/]}
        - {access: *changes, matches: [.mcp.json, .pre-commit-config.yaml, .lefthook.yml]}
        - {access: *changes, glob: false, matches: lefthook.yml}

  - name: everyday_files
    verdict: allow
    tool: [Read, ReadMany, Glob, Grep, LS, LSP, Write, Edit, MultiEdit, NotebookEdit, Patch]
    paths: *workspace
    unless: {effects: delete}

  - name: bookkeeping
    verdict: allow
    tool:
      [Agent, Task, AskUserQuestion, EnterPlanMode, ExitPlanMode, TodoWrite, TaskCreate, TaskGet,
       TaskList, TaskOutput, TaskStop, TaskUpdate, BashOutput, KillShell, ToolSearch, Skill, Notes,
       WaitForMcpServers, ListAgents, ListMcpResourcesTool, CronList, ReportFindings, SendMessage,
       ReadNotifications, StructuredOutput, ScheduleWakeup]

  # The rest would ask anyway. These say why.
  - {name: delete, verdict: ask, reason: this deletes, commands: {effects: delete}}
  - {name: delete, verdict: ask, reason: this deletes, paths: {access: delete}}
  - {name: privilege, verdict: ask, reason: this acts as another user, commands: {effects: privilege}}
  - {name: network, verdict: ask, reason: this uses the network, commands: {effects: network}}
  - {name: network, verdict: ask, reason: this uses the network, effects: network}
  - {name: opaque, verdict: ask, reason: what this does cannot be known, opaque: true}
  - {name: outside_workspace, verdict: ask, reason: this is outside the workspace, paths: {workspace: false}}
  - {name: unknown_command, verdict: ask, reason: this program or one of its flags is not known, commands: {effects: unknown}}
  - {name: changes_state, verdict: ask, reason: this changes more than the files that it names, commands: {effects: change, unless: [git add, git commit]}}
