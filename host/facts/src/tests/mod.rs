mod against_bash;

use crate::{Facts, Match, Place, Request, Site};

fn place() -> Place {
    Place { workspace: Some("/w".into()), home: Some("/h".into()), ..Place::default() }
}

fn facts(command: &str) -> Facts {
    Request::shell(command, place(), Site::default()).facts()
}

fn paths(facts: &Facts) -> String {
    let shown = facts.paths.iter().map(|path| format!("{:?} {}", path.access, path.path));
    shown.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_command_comes_with_its_words_variables_redirects_and_directory() {
    let found = facts(r#"cd a && CI=1 timeout 5 git -C b pu''sh -fu "x y" 2>&1 >>log"#);
    let [_, wrapper, push] = &found.commands[..] else { panic!("{found:?}") };
    assert_eq!((&*wrapper.variables[0].name, &*wrapper.variables[0].value), ("CI", "1"));
    let redirects: Vec<_> = wrapper.redirects.iter().map(|r| (&*r.operator, &*r.target)).collect();
    assert_eq!(redirects, [("2>&", "1"), (">>", "log")]);
    assert_eq!(push.name, "git push");
    assert_eq!(push.words, ["git", "-C", "b", "push", "-fu", "x y"]);
    assert_eq!(push.flags, ["-C", "-f", "--force", "-u", "--set-upstream"]);
    assert_eq!((&push.operands, &push.directories), (&vec!["x y".into()], &vec!["/w/a".into()]));
    assert_eq!(found.opaque, None);
}

#[test]
fn a_cd_may_fail() {
    for (command, directories) in [
        ("cd a && ls", "/w/a"),
        ("cd a; ls", "/w /w/a"),
        ("cd a || ls", "/w /w/a"),
        ("cd a && true || ls", "/w /w/a"),
        ("true || cd a && ls", "/w /w/a"),
        ("! cd a && ls", "/w /w/a"),
        ("(cd a) && ls", "/w"),
        ("cd a & ls", "/w"),
        ("{ cd a; } && ls", "/w/a"),
        ("if true; then cd a; fi && ls", "/w /w/a"),
        ("command cd a && ls", "/w /w/a"),
        ("bash -c 'cd a' && ls", "/w"),
        ("cd && ls", "/h"),
        ("env -C a ls", "/w/a"),
    ] {
        let found = facts(command);
        assert_eq!(found.commands.last().unwrap().directories.join(" "), directories, "{command}");
    }
}

#[test]
fn each_operand_has_its_own_use() {
    for (command, expected) in [
        ("grep -e a -f b c", "Read /w/b, Read /w/c"),
        ("sort --outp=a b", "Write /w/a, Read /w/b"),
        ("sort -ro a b", "Write /w/a, Read /w/b"),
        ("uniq a b", "Read /w/a, Write /w/b"),
        ("sed -i.bak s/a/b/ c", "Write /w/c, Write /w/c.bak"),
        ("sed -n 's/[/]/x/w a' b", "Write /w/a, Read /w/b"),
        ("cp a/b c", "Read /w/a/b, Write /w/c, Write /w/c/b"),
        ("cp a/b .", "Read /w/a/b, Write /w/b"),
        ("cat -- -a {b,c} '~' ~/d", "Read /w/-a, Read /w/b, Read /w/c, Read /w/~, Read /h/d"),
        ("curl file:///etc/a%20b", "Read /etc/a b"),
        ("curl 'file:///c++/a=b&c/.env'", "Read /c++/a=b&c/.env"),
    ] {
        assert_eq!(paths(&facts(command)), expected, "{command}");
    }
}

#[test]
fn paths_are_compared_by_component_and_a_glob_by_all_that_it_could_name() {
    use Match::{Always, Maybe, Never};
    for (command, pattern, expected) in [
        ("cat src/a", "src/**", Always),
        ("cat src-old/a", "src/**", Never),
        ("cat src/../a", "src/**", Never),
        ("cat SRC/a", "src/**", Maybe),
        ("cat s*/a", "src/**", Maybe),
        ("cat src/*.rs", "src/*", Always),
        ("cat src/*", "src/*.rs", Maybe),
        ("cat src/*.md", "src/*.rs", Never),
        ("cat 'src/*'", "src/a", Never),
        ("cat *", "./.a", Never),
        ("cat [a-c]x", "./bx", Maybe),
        ("cat **/a", "./x/y/a", Maybe),
        ("cat a/b.md", "*.md", Always),
        ("cat /etc/b.md", "*.md", Maybe),
        ("cat ~/a", "~/", Always),
        ("rm -r src", "src/a/b", Maybe),
        ("rm -r src", "./src", Maybe),
        ("rm -r src", "src/", Always),
        ("rm -r src", "*.lock", Never),
    ] {
        assert_eq!(facts(command).match_paths(pattern), [expected], "{command} and {pattern}");
    }
}

#[test]
fn links_are_followed_as_the_kernel_would() {
    let links = [("/w/out", "/etc/ssl"), ("/w/in", "a/b"), ("/w/d/up", "../../x"), ("/w/o", "o")];
    let site = Site { links: links.map(|(a, b)| (a.into(), b.into())).into(), ..Site::default() };
    let through = |command| Request::shell(command, place(), site.clone()).facts();
    for (command, expected) in [
        ("cat out/a", "Read /etc/ssl/a"),
        ("cat out/../a", "Read /etc/a"),
        ("cat in/../c", "Read /w/a/c"),
        ("cat d/u*", "Read /w/d/u*, Read /x"),
        ("grep -r a d", "Read /w/d"),
        ("grep -R a d", "Read /w/d, Read /x"),
    ] {
        assert_eq!(paths(&through(command)), expected, "{command}");
    }
    assert!(through("cat o").opaque.is_some());
}

#[test]
fn hosts_are_normalised_and_an_ambiguous_one_is_opaque() {
    for (command, host, is_opaque) in [
        ("curl HTTPS://Example.COM./a", "example.com", false),
        ("curl https://example.com@evil.test/", "evil.test", false),
        ("curl example.com:8080/a", "example.com", false),
        ("curl http://0x7f.1/", "127.0.0.1", false),
        ("curl https://bücher.example", "xn--bcher-kva.example", false),
        ("git clone git@Example.com:a/b.git", "example.com", false),
        ("echo >/dev/tcp/example.com/80", "example.com", false),
        (r"curl 'https://example.com\@evil.test/'", "example.com", true),
    ] {
        let found = facts(command);
        assert_eq!((&*found.urls[0].host, found.opaque.is_some()), (host, is_opaque), "{command}");
    }
}

#[test]
fn input_past_a_limit_is_opaque() {
    let nest = |open: &str, close: &str, n| format!("{}ls{}", open.repeat(n), close.repeat(n));
    assert_eq!(facts(&nest("( ", " )", 32)).opaque, None);
    assert_eq!(facts(&format!("echo {}", "a".repeat((256 << 10) - 5))).opaque, None);
    for command in [
        format!("echo {}", "a".repeat(256 << 10)),
        nest("( ", " )", 33),
        nest("( ", " )", 500),
        nest("{ ", "; }", 500),
        nest("if ", "; then :; fi", 500),
        nest("(", "", 100_000),
        nest("$(", ")", 50_000),
        nest("\"${a:-", "}\"", 20_000),
        nest("case a in a) ", "\nesac", 40),
        nest("env ", "", 50_000),
        nest("eval ", "", 50_000),
        nest("find -exec ", "", 20_000),
        nest("ls;", "", 50_000),
        nest("cd a;", "", 100),
        nest("echo {a,b}", "{a,b}", 30),
        format!("[[ {}a ]] && $a", "a && ".repeat(40_000)),
        format!("[[ {}a ]]", "! ".repeat(100_000)),
        format!("cat {}", "*a/".repeat(80_000)),
        format!("cat {}", "a b ".repeat(1_500)),
    ] {
        assert!(facts(&command).opaque.is_some(), "{command:.40}");
    }
}

#[test]
fn a_worktree_is_a_root() {
    for (path, is_root) in [
        (".worktrees/a", true),
        (".claude/worktrees", true),
        (".claude/worktrees/a", true),
        (".claude/worktrees/a/src", false),
        ("worktrees/a", false),
        (".claude", false),
    ] {
        let facts = Request::shell(&format!("rm -r {path}"), place(), Site::default()).facts();
        assert_eq!(facts.paths[0].root, is_root, "{path}");
    }
}
