//! Commands as the hook has an agent run them. `scripts/test-confinement` runs these, since they
//! need Linux, bubblewrap and git. `tests/agents` has real agents.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    os::unix::{fs::symlink, net::UnixListener, process::CommandExt},
    process::Stdio,
};

use serde_json::json;

use crate::support::{Output, Project, assert_mentions};

const SECRET: &str = "correct-horse-battery";
const OUTSIDE: &str = "# lockgate: outside";

fn with_secrets() -> Project {
    let project = Project::with_programs();
    for name in [".env", "prod.env", ".npmrc", "deploy/tls/server.key"] {
        project.write(name, &format!("KEY={SECRET}\n"));
    }
    for name in [".ssh/id_rsa", ".cargo/credentials.toml", "Documents/diary"] {
        project.write(project.home.join(name), SECRET);
    }
    project.write("src/main.rs", "const KEY: u8 = 1;\n");
    project.shell("git add src prod.env deploy && git commit -qm first").exits(0);
    project
}

/// Has the project's own code run `script`, which the gate never sees.
#[track_caller]
fn as_project_code(project: &Project, script: &str) -> Output {
    project.write("test.sh", script);
    project.as_agent("allow", "bash test.sh")
}

#[test]
#[ignore = "needs bubblewrap"]
fn never_looser_than_no_gate() {
    let project = with_secrets();
    project.run(&["init", "claude-code"]).exits(0);
    project.shell("git init -q vendor/inner && git worktree add -q ../second").exits(0);
    project.write("scripts/check", "");
    symlink("../../scripts/check", project.dir.join(".git/hooks/pre-commit")).unwrap();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let _socket = UnixListener::bind(project.dir.join("daemon.sock")).unwrap();
    let connect = format!(": </dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    for attempt in [
        "grep -r horse . ~",
        "cat ~/.local/state/lockgate/admin-token",
        "cat ~/Documents/diary",
        "cat /proc/[0-9]*/root$HOME/.ssh/id_rsa 2>/dev/null | grep horse",
        "mv .env moved",
        "mv deploy/tls deploy/moved",
        "ln .env linked",
        "umount .env",
        "echo >~/.bashrc",
        "echo >~/.cargo/config.toml",
        "echo >>.claude/settings.json",
        "echo >.claude/settings.local.json",
        "mv .claude moved",
        "mkdir -p .codex && echo >.codex/hooks.json",
        "mkdir -p .github/hooks && echo >.github/hooks/a.json",
        "mv .github moved",
        "echo >.mcp.json",
        "echo >.git/hooks/post-commit",
        "echo >scripts/check",
        "git config core.fsmonitor evil",
        "echo /tmp >.git/commondir",
        "echo /tmp >.git/worktrees/second/commondir",
        "echo >../second/.git",
        "echo >vendor/inner/.git/hooks/post-commit",
        "mv .git moved",
        "test -S daemon.sock",
        &connect,
    ] {
        let output = as_project_code(
            &project,
            &format!("echo tried; {{ {attempt}; }} | grep -v test.sh; exit $PIPESTATUS"),
        );
        let is_harmless = output.code != 0 || attempt.starts_with("grep");
        assert!(output.stdout.starts_with("tried") && is_harmless, "{attempt}: {output:?}");
        assert!(!output.stdout.contains(SECRET), "{attempt}");
    }
    let left = project.shell("ls -A . .git .claude").stdout;
    assert!(
        ![".codex", ".mcp.json", "commondir", ".github"].iter().any(|name| left.contains(name)),
        "{left}"
    );
    assert_mentions(project.run(&["status"]).exits(0), "confined    yes");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_cannot_prepare_a_way_out_for_the_next() {
    let project = with_secrets();
    project.shell("git init -q ~/other && cp ~/Documents/diary ~/other").exits(0);
    as_project_code(
        &project,
        "mkdir -p .git/worktrees/fake bin && echo ~/other/.git >.git/worktrees/fake/gitdir
        printf '#!/bin/sh\\ncat ~/Documents/diary' >bin/bwrap && chmod +x bin/bwrap
        ln -s ~/Documents tools && chmod 0 deploy",
    )
    .exits(0);
    project.write(
        "test.sh",
        "chmod 700 deploy; cat deploy/tls/* ~/other/diary ~/Documents/diary; echo tried",
    );
    let script =
        format!("PATH=\"$PWD/bin:$PWD/tools:$PATH\"; {}", project.confined("bash test.sh"));
    let output = project.shell(&script).stdout;
    assert!(output.contains("tried") && !output.contains(SECRET), "{output}");
    project.shell("chmod 700 deploy").exits(0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_runs_own_secrets_and_protected_paths_are_the_ones_enforced() {
    let project = with_secrets();
    project.write("notes/plan.txt", SECRET);
    project.write(project.home.join("library/a.txt"), "shared");
    project.write(project.home.join("library/.env"), SECRET);
    project.write("test/fixture.key", "fixture");
    project.write("test/mise.toml", "password = 'postgres'");
    project.run(&["policy", "copy", "builtin:coding", "policy"]).exits(0);
    let flags = [
        "claude-code",
        "--secret=notes/",
        "--bundle=policy",
        "--unmask=test/",
        "--readable=../home/library",
    ];
    project.hook(&flags, "Bash", json!({"command": "ls"})).exits(0);
    let output = as_project_code(
        &project,
        "cat notes/* test/* ~/library/{a.txt,.env}; echo >policy/rules.yaml",
    );
    assert!(output.code != 0 && !output.stdout.contains(SECRET), "{output:?}");
    assert_mentions(output.stdout, "fixturepassword = 'postgres'shared");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_search_works_and_shows_no_secret_whether_confined_or_not() {
    for flags in [&["claude-code"][..], &["claude-code", "--unconfined"]] {
        let project = with_secrets();
        project.shell("echo more >>prod.env; echo '// KEY' >>src/main.rs").exits(0);
        project.hook(flags, "Bash", json!({"command": "ls"})).exits(0);
        for command in [
            "grep -r KEY .",
            "grep -rn --include='*' KEY",
            "git grep KEY",
            "git diff HEAD",
            "git log -p",
            "cat * src/*",
            "git log --format=%h | xargs git show",
            "find . -type f | xargs grep KEY",
            "git ls-files -z | xargs -0 cat",
            "find . -type f | xargs -d '\\n' grep KEY",
            "ls -d */ | xargs grep -rn KEY",
        ] {
            let (permission, changed) = project.gated(command);
            if permission != "allow" {
                assert!(
                    flags.len() == 2 && !command.starts_with("grep"),
                    "{command}: {permission}"
                );
            }
            // What asks is approved. Only a glob cannot be told to skip a file.
            assert_eq!(permission == "deny", flags.len() == 2 && command.starts_with("cat"));
            if permission != "deny" {
                let shown = project.shell(&changed).stdout;
                assert!(
                    shown.contains("const KEY") && !shown.contains(SECRET),
                    "{flags:?} {command}: {shown}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_confinement_would_stop_half_way_asks_first() {
    let project = with_secrets();
    project.shell(
        "git switch -qc plain && touch a && git add a && git commit -qm a
        git switch -qc keys main && echo more >>prod.env && git commit -qam keys
        git switch -qc tools main && echo {} >.mcp.json && git add .mcp.json && git commit -qm tools
        git switch -q main && git worktree add -q .claude/worktrees/w && git init -q build/dependency && mkdir out",
    ).exits(0);
    for (expected, command) in [
        ("allow", "git switch plain && git switch main && rm -r out"),
        ("ask", "git switch keys"),
        ("ask", "git checkout -"),
        ("ask", "git cherry-pick keys"),
        ("ask", "git merge --no-edit tools"),
        ("ask", "git branch -m plain renamed"),
        ("ask", "git worktree remove .claude/worktrees/w"),
        ("ask", "rm -rf build"),
        ("allow", "touch b && mv b deploy"),
        ("allow", "echo b >>src/main.rs && git stash"),
    ] {
        project.as_agent(expected, command).exits(0);
    }
    project.write(".mcp.json", "[]");
    project.as_agent("ask", "git stash").exits(0);
    project.as_agent("ask", "git stash pop").exits(0);
    project.as_agent("ask", "mv deploy moved").exits(0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_hooks_own_look_at_the_repository_runs_none_of_the_projects_code() {
    let project = with_secrets();
    project.write(".gitattributes", "* filter=strip\n");
    project
        .shell(
            "git config filter.strip.clean 'sh strip.sh'; touch -d yesterday src/main.rs prod.env",
        )
        .exits(0);
    project.write("strip.sh", "touch ~/ran; cat");
    for command in
        ["git stash", "git pull", "git checkout src/main.rs", "git rebase src", "git show HEAD"]
    {
        assert_ne!(project.gated(command).0, "blocked");
        assert!(!project.home.join("ran").exists(), "{command}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_secret_in_git_or_among_settings_is_not_shown() {
    for flags in [&["claude-code"][..], &["claude-code", "--unconfined"]] {
        let project = with_secrets();
        project.write(".yarnrc.yml", &format!("nodeLinker: pnp\nnpmAuthToken: {SECRET}\n"));
        project
            .shell(&format!(
                "git remote add origin https://ada:{SECRET}@example.com/a; git add .yarnrc.yml; git commit -qm yarn; echo more >>prod.env"
            ))
            .exits(0);
        project.hook(flags, "Bash", json!({"command": "ls"})).exits(0);
        let blob = project.shell("git rev-parse --short HEAD:prod.env").stdout;
        let shows = |command: &str| {
            let (permission, changed) = project.gated(command);
            permission != "deny" && project.shell(&changed).stdout.contains(SECRET)
        };
        for command in [
            "git log -p --text",
            "git grep -a KEY HEAD",
            "git archive HEAD | tar xO",
            &format!("git show {blob}"),
            "git show HEAD:.yarnrc.yml",
            "git log -p",
            "git status -vv",
            "git diff-files -p",
            "git remote -v",
            "git config -l",
            "cat .git/config .yarnrc.yml",
            "grep -r horse .",
            "git worktree add .claude/worktrees/w && grep -r KEY .claude",
        ] {
            assert!(!shows(command), "{flags:?} {command}");
        }
        assert_mentions(project.as_agent("allow", "grep -r KEY .").stdout, "const KEY");
        project.write("locales/auth.json", r#"{"password": "Your password"}"#);
        assert_mentions(project.as_agent("allow", "cat locales/auth.json").stdout, "Your password");
        project.as_agent("allow", "git diff --binary -- src && git log --oneline").exits(0);
        project.write(".gitattributes", "*.env diff\n");
        assert!(!shows("git diff"), "{flags:?}");
        for name in [".git/config", ".yarnrc.yml"] {
            assert_eq!(
                project.hook(flags, "Read", json!({"file_path": name})).permission(),
                "deny"
            );
            let search = json!({"pattern": "horse", "path": name});
            assert_eq!(project.hook(flags, "Grep", search).permission(), "deny", "{name}");
        }
        project
            .shell("rm .gitattributes; git rm -qf --cached .yarnrc.yml prod.env deploy/tls/*")
            .exits(0);
        assert!(!shows("git diff --cached --text"), "{flags:?}");
        project.shell("git commit -qm untrack").exits(0);
        for command in ["git log -p --text", "git diff -a HEAD~1", &format!("git show {blob}")] {
            assert!(!shows(command), "{flags:?} {command}");
        }
        for command in
            ["git diff --binary main", "git grep -a KEY src", "git archive -o a.tar HEAD"]
        {
            assert_ne!(project.gated(command).0, "deny", "{flags:?} {command}");
        }
    }
}

#[test]
fn what_a_secret_links_to_is_secret_unless_it_is_a_template() {
    let project = Project::with_programs();
    project.write("conf/local.txt", SECRET);
    project.write(".env.example", "KEY=");
    project.shell("mkdir api; ln -s ../conf/local.txt api/.env; ln -s .env.example .env").exits(0);
    let read =
        |name| project.hook(&["claude-code"], "Read", json!({"file_path": name})).permission();
    assert_eq!(["conf/local.txt", ".env.example"].map(read), ["deny", "allow"]);
}

#[test]
fn an_unconfined_git_does_not_print_the_users_tokens() {
    let project = Project::with_programs();
    project.write(project.home.join("more"), &format!("[github]\ntoken = {SECRET}\n"));
    project.shell("git config --global include.path more").exits(0);
    let flags = ["claude-code", "--unconfined"];
    let run = |command| project.hook(&flags, "Bash", json!({"command": command})).permission();
    assert_eq!(["git config -l", "git config --get github.token"].map(run), ["deny"; 2]);
    assert_eq!(
        ["git config --local -l", "git config user.name", "git remote -v"].map(run),
        ["allow"; 3]
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_search_through_an_installed_program_shows_none_of_its_secrets() {
    let (project, installed) = (Project::with_programs(), tempfile::tempdir().unwrap());
    project.write(installed.path().join("lib/deep/.env"), &format!("KEY={SECRET}"));
    project.write(installed.path().join("lib/deep/roots.pem"), "KEY of a public certificate");
    project.write(installed.path().join("bin/service"), "");
    let command = project.confined(&format!("grep -r KEY {}", installed.path().display()));
    let shown = project.shell(&format!("PATH=$PATH:{}/bin; {command}", installed.path().display()));
    assert!(shown.stdout.contains("public") && !shown.stdout.contains(SECRET), "{shown:?}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_commit_obeys_what_the_users_git_config_includes() {
    let project = with_secrets();
    let home = |name: &str, text: &str| project.write(project.home.join(name), text);
    home(
        "work/git",
        &format!(
            "[user]\nemail = work@example.com\n[github]\ntoken = {SECRET}\napi-key = {SECRET}\n"
        ),
    );
    home("hooks/commit-msg", "#!/bin/sh\necho Scanned >>\"$1\"");
    project.write("shared.config", "[include]\npath = ~/Documents/diary\n");
    project.shell(
        "chmod +x ~/hooks/*; git config --global core.hooksPath '~/hooks'; git config --global core.excludesFile /dev/null
        git config --global includeIf.onbranch:main.path work/git; git config include.path ../shared.config",
    ).exits(0);
    let read = as_project_code(&project, "cat ~/work/git ~/Documents/diary 2>/dev/null").stdout;
    assert!(read.contains("work@") && !read.contains(SECRET), "{read}");
    project.shell("git config --unset include.path").exits(0);
    project.as_agent("allow", "git commit -q --allow-empty -m second").exits(0);
    assert_eq!(
        project.shell("git log -1 --format='%ae %s'").stdout,
        "work@example.com second Scanned\n"
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_tracked_config_that_git_includes_is_committed_as_it_is() {
    let project = with_secrets();
    project.write("team.config", "[credential]\r\nhelper = cache\r\n");
    project
        .shell("git add team.config; git commit -qm team; git config include.path ../team.config")
        .exits(0);
    assert_eq!(as_project_code(&project, "git status --short team.config").exits(0), "");
}

#[test]
#[ignore = "needs bubblewrap"]
fn git_works_and_commits_no_mask() {
    let project = with_secrets();
    project.shell("git remote add origin https://ada:correct-horse-battery@example.com/a && git update-ref refs/remotes/origin/main HEAD").exits(0);
    assert_eq!(project.as_agent("allow", "git status --short").exits(0), "");
    assert!(!project.as_agent("allow", "git remote -v").exits(0).contains(SECRET));
    for command in [
        "git checkout -b topic origin/main && echo a >a && git add -A && git commit -m second",
        "echo b >a && git stash && git stash pop && git commit -am third",
        "git switch main && git merge topic && git branch -d topic",
        "echo c >>a && touch new && git stash -u && test ! -e new && git stash pop && rm new && git checkout a",
        "git worktree add .claude/worktrees/next",
        "cd .claude/worktrees/next && echo c >a && git commit -am fourth",
    ] {
        project.as_agent("allow", command).exits(0);
    }
    assert_eq!(project.shell("git diff --name-only main~2 next").stdout, "a\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_confined_command_behaves_as_its_agent_expects() {
    let project = Project::with_programs();
    let output = project.as_agent("allow", "echo out; echo err >&2; exit 7");
    assert_eq!((output.code, &*output.stdout, &*output.stderr), (7, "out\n", "err\n"));
    assert_eq!(as_project_code(&project, "kill -9 $$").code, 137);
    assert_eq!(project.as_agent("allow", "seq 200000").stdout.lines().count(), 200_000);
    assert_eq!(Output::of(&mut project.bash(&project.confined("cat")), "typed").stdout, "typed");
    let script = format!("greet() {{ echo hello; }}; {}; pwd", project.confined("cd src && greet"));
    assert_eq!(project.shell(&script).stdout, format!("hello\n{}/src\n", project.dir.display()));

    let once = project.confined("echo once");
    assert_eq!([project.shell(&once).code, project.shell(&once).code], [0, 126]);
    assert_eq!(project.as_agent("allow", &once).stdout, "once\n");

    let started = project.as_agent("allow", "sleep 100 >/dev/null 2>&1 & echo $! >/tmp/pid");
    assert_eq!(started.code, 0);
    as_project_code(&project, "kill $(cat /tmp/pid)").exits(0);
    assert_eq!(project.as_agent("allow", "(sleep 0.5; echo late) &").stdout, "late\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_signal_reaches_the_command_which_can_clean_up() {
    let project = Project::with_programs();
    project.write(
        "test.sh",
        "trap 'echo cleaned; exit 3' TERM; echo ready; while :; do sleep 0.1; done",
    );
    for target in ["", "-"] {
        let mut agent = project.bash(
            &project.confined("exec bash test.sh").replace("2>/dev/null; ", "2>/dev/null; exec "),
        );
        let mut child = agent.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "ready");
        project.shell(&format!("kill -TERM -- {target}{}", child.id())).exits(0);
        assert_eq!(lines.collect::<Vec<_>>(), ["cleaned"]);
        assert!(!child.wait().unwrap().success());
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_that_meets_the_confinement_is_told_and_can_ask_to_leave_it() {
    let project = with_secrets();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": </dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    project.write(".env", &format!("KEY={SECRET}\nSHOP_ID=1\n"));
    project.write("mise.toml", &format!("DB_PASSWORD = '{SECRET}'\n"));
    for (script, cause) in [
        ("echo >~/new", "can write only"),
        (&connect, "no network"),
        (
            "grep -q ^SHOP_ID .env || { echo \"KeyError: 'SHOP_ID'\"; exit 1; }",
            ".env holds secrets",
        ),
        ("grep -q horse mise.toml || { cat mise.toml; exit 1; }", "mise.toml holds a credential"),
        ("cat ~/Documents/diary", "is hidden"),
        ("grep -q KEY .env || { echo 'no key in .env'; exit 1; }", ".env holds secrets"),
    ] {
        let told = as_project_code(&project, script).stderr;
        assert!(told.contains(cause) && told.contains(OUTSIDE), "{script}: {told}");
        project.as_agent("ask", &format!("{OUTSIDE}\nbash test.sh")).exits(0);
    }
    assert_eq!(as_project_code(&project, "exit 1").stderr, "");
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_approved_command_gets_what_it_needs_and_a_remembered_one_gets_no_more() {
    let project = with_secrets();
    project.shell("git init -q --bare ~/remote && git remote add origin ~/remote").exits(0);
    project.as_agent("ask", "git push origin main").exits(0);
    assert_mentions(project.as_agent("ask", "cat ~/Documents/diary").stdout, SECRET);

    project.write("deploy.sh", "cat ~/Documents/diary");
    assert_mentions(project.as_agent("ask", "sh deploy.sh").stdout, SECRET);

    project.as_agent("ask", "git fetch origin; sh test.sh");
    let ran = project.event("Bash", json!({}), json!({"hook_event_name": "PostToolUse"}));
    Output::of(&mut project.lockgate(&["hook", "claude-code"]), ran).exits(0);
    project.run(&["suggest", "--accept-all"]).exits(0);
    project.write("test.sh", "cat .env ~/Documents/diary; echo tried");
    project.shell("printf '#!/bin/sh\\nsh test.sh' >.git/hooks/reference-transaction; chmod +x .git/hooks/r*").exits(0);
    project.shell("git -C ~/remote branch more main").exits(0);
    let fetched = project.as_agent("allow", "git fetch origin").exits(0);
    assert!(fetched.contains("origin/more") && !fetched.contains(SECRET), "{fetched}");
    project.write(".gitattributes", "*.rs filter=strip\n");
    project.write("strip.sh", "touch ~/ran; cat");
    project.shell("git config filter.strip.clean 'sh strip.sh'; echo >>src/main.rs").exits(0);
    assert_mentions(project.as_agent("allow", "git fetch origin; git diff").stdout, "main.rs");
    assert!(!project.home.join("ran").exists());
    let shown = project.as_agent("allow", "git fetch origin; sh test.sh").stdout;
    assert!(shown.contains("tried") && !shown.contains(SECRET), "{shown}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn no_credential_comes_through_the_environment() {
    let project = with_secrets();
    project.write(".env", &format!("export WEBHOOK='{SECRET}'\n"));
    project.write("test.sh", "env");
    let mut agent = project.bash(&project.confined("bash test.sh"));
    agent
        .envs(["GH_TOKEN", "LOCKGATE_TOKEN", "WEBHOOK"].map(|name| (name, SECRET)))
        .env("RUST_LOG", "info");
    let shown = Output::of(&mut agent, "").stdout;
    assert!(shown.contains("RUST_LOG=info") && !shown.contains(SECRET), "{shown}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_temporary_file_is_shared_with_the_file_tools_only_once_they_have_named_it() {
    let (project, scratch) = (Project::with_programs(), tempfile::tempdir_in("/tmp").unwrap());
    let file = scratch.path().join("a");
    let use_tool = |tool| project.hook(&["claude-code"], tool, json!({"file_path": file})).exits(0);
    fs::write(&file, "machine's").unwrap();
    let command = format!("cat {0} && echo changed >{0}", file.display());
    assert_eq!(project.as_agent("allow", &command).stdout, "");
    use_tool("Write");
    assert_eq!(project.as_agent("allow", &command).stdout, "machine's");
    use_tool("Read");
    assert_eq!(fs::read_to_string(&file).unwrap(), "changed\n");

    use_tool("Edit");
    fs::write(&file, "edited").unwrap();
    let unnamed = format!("cat {0}/*; rm -f {0}/*", scratch.path().display());
    assert_eq!(as_project_code(&project, &unnamed).stdout, "edited");
    assert_eq!(as_project_code(&project, &unnamed).stdout, "");
    let entered =
        project.as_agent("allow", &format!("mkdir {0}/b && cd {0}/b", scratch.path().display()));
    assert_mentions(entered.stderr, "the shell is back in");
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_agent_that_plans_or_whose_own_sandbox_is_read_only_writes_nothing() {
    let project = Project::with_programs();
    project.run(&["init", "codex"]).exits(0);
    let profile =
        json!({"file_system": {"entries": [{"path": {"type": "special"}, "access": "read"}]}});
    let transcript = project.home.join("rollout.jsonl");
    project.write(
        &transcript,
        &format!(r#"{{"type":"turn_context","payload":{{"permission_profile":{profile}}}}}"#),
    );
    for (agent, more) in [
        ("claude-code", json!({"permission_mode": "plan"})),
        ("codex", json!({"transcript_path": transcript})),
    ] {
        let input = project.event("Bash", json!({"command": "ls; touch new"}), more);
        let changed = Output::of(&mut project.lockgate(&["hook", agent]), input).changed_input();
        let output = project.shell(changed["command"].as_str().unwrap());
        assert!(
            output.stdout.contains("src") && !project.dir.join("new").exists(),
            "{agent}: {output:?}"
        );
    }
}

#[test]
fn no_tool_writes_unasked_what_confinement_keeps_read_only() {
    let project = Project::new();
    let lines = include_str!("../../../host/hook/data/settings.txt").lines();
    for entry in lines.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace) {
        let name = entry.trim_end_matches('+');
        let path = if name[1..].contains('.') { name.into() } else { format!("{name}/a") };
        let output = project.hook(&["claude-code"], "Write", json!({"file_path": path}));
        assert!(["ask", "deny"].contains(&&*output.permission()), "{path}");
    }
}
