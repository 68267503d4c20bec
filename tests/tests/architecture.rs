//! The structural rules of docs/architecture.md, checked on the source text.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Each module of `node/src`, with the modules that it may use. They all come before it, so there
/// is no cycle.
const LAYERS: &[(&str, &[&str])] = &[
    ("util", &[]),
    ("platform", &["util"]),
    ("rpc", &["util", "platform"]),
    ("store", &["util", "rpc"]),
    ("mesh", &["util", "rpc", "store"]),
    ("config", &["util", "platform", "mesh"]),
    ("git", &["util", "platform", "rpc"]),
    ("pane", &["util", "platform", "rpc"]),
    ("service", &["util", "platform", "config"]),
    ("outbox", &["util", "rpc", "store", "config"]),
    ("tools", &["util"]),
    ("agents", &["util", "platform", "rpc", "config", "pane", "tools"]),
    (
        "worker",
        &["util", "platform", "rpc", "store", "config", "git", "pane", "outbox", "tools", "agents"],
    ),
    ("run_home", &["util", "rpc", "store", "config", "git", "outbox", "tools", "agents"]),
    (
        "daemon",
        &["util", "platform", "rpc", "store", "mesh", "config", "outbox", "worker", "run_home"],
    ),
    ("client", &["util", "platform", "rpc", "config", "service", "outbox", "tools", "agents"]),
    (
        "frontend",
        &[
            "util", "platform", "rpc", "mesh", "config", "service", "tools", "agents", "daemon",
            "client",
        ],
    ),
];

struct SourceFile {
    /// From the repository's root, with forward slashes.
    path: String,
    /// Without comments, and without a trailing test module.
    code: String,
    line_count: usize,
}

#[test]
fn each_module_uses_only_the_layers_that_it_is_given() {
    for (index, (module, allowed)) in LAYERS.iter().enumerate() {
        let is_below = |used: &&str| LAYERS[..index].iter().any(|(name, _)| name == used);
        assert!(allowed.iter().all(is_below), "{module} may use a module that is not below it");
    }
    let mut violations = Vec::new();
    for file in read_sources("node/src") {
        let Some((module, _)) = file.path["node/src/".len()..].split_once('/') else { continue };
        let layer = LAYERS.iter().find(|(name, _)| *name == module);
        let (_, allowed) = layer.unwrap_or_else(|| panic!("add {module} to LAYERS"));
        for used in list_used_modules(&file.code) {
            if used != module && used != "VERSION" && !allowed.contains(&used) {
                violations.push(format!("{} uses {used}", file.path));
            }
        }
    }
    assert_eq!(violations, [""; 0]);
}

#[test]
fn the_worker_state_machine_does_no_io() {
    let forbidden =
        ["std::fs", "tokio::", "rusqlite", "crate::store", "clock::", "random::", "::now("];
    let files = read_sources("node/src/worker/state");
    let violations = find_mentions(files.iter().filter(|file| !is_test(file)), &forbidden);
    assert_eq!(violations, [""; 0]);
}

#[test]
fn only_an_agents_adapter_names_that_agent() {
    let forbidden =
        ["Agent::Codex", "Agent::Claude", "Agent::OpenClaude", "Agent::Pi", "Agent::Grok"];
    let files = [read_sources("node/src/worker"), read_sources("node/src/run_home")];
    let violations =
        find_mentions(files.iter().flatten().filter(|file| !is_test(file)), &forbidden);
    assert_eq!(violations, [""; 0]);
}

#[test]
fn each_type_has_its_inherent_impl_in_the_file_that_defines_it() {
    let mut violations = BTreeMap::<_, Vec<_>>::new();
    for file in CRATE_SOURCES.into_iter().flat_map(read_sources) {
        for name in file.code.lines().filter_map(get_inherent_impl_type) {
            let words: Vec<_> = split_identifiers(&file.code).collect();
            let is_defined_here = words.windows(2).any(|pair| {
                // `open_enum!` and `id!` define their types without a keyword.
                pair[1] == name
                    && (["struct", "enum", "trait"].contains(&pair[0])
                        || file.path.starts_with("protocol"))
            });
            if !is_defined_here {
                violations.entry(name.to_owned()).or_default().push(file.path.clone());
            }
        }
    }
    assert_eq!(violations, BTreeMap::new());
}

#[test]
fn no_file_is_too_long_to_do_one_job() {
    let files = CRATE_SOURCES.into_iter().flat_map(read_sources);
    let long: Vec<_> =
        files.filter(|file| file.line_count > MAX_LINES).map(|file| file.path).collect();
    assert_eq!(long, [""; 0]);
}

#[test]
fn the_checks_recognize_imports_and_impls() {
    let code =
        "use crate::{git, mesh::{self, Link}, store};\nlet id = crate::util::random::number();";
    assert_eq!(list_used_modules(code), ["git", "mesh", "store", "util"]);
    assert_eq!(get_inherent_impl_type("impl<K: Eq> KeyedMutex<K> {"), Some("KeyedMutex"));
    assert_eq!(get_inherent_impl_type("impl dyn NodeClient {"), Some("NodeClient"));
    assert_eq!(get_inherent_impl_type("impl Drop for Guard {"), None);
}

fn read_sources(directory: &str) -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut pending: Vec<PathBuf> = vec![root.join(directory)];
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            let path = path.strip_prefix(root).unwrap().to_string_lossy().replace('\\', "/");
            files.push(SourceFile {
                path,
                code: code.join("\n"),
                line_count: text.lines().count(),
            });
        }
    }
    assert!(!files.is_empty(), "{directory} has no source files");
    files
}

/// Returns the first segment of each path that starts with `crate::`, also inside braces.
fn list_used_modules(code: &str) -> Vec<&str> {
    let mut modules = Vec::new();
    for rest in code.split("crate::").skip(1) {
        modules.extend(split_identifiers(rest).next());
        let mut depth = 0;
        for (index, character) in rest.char_indices() {
            match character {
                '{' => depth += 1,
                '}' => depth -= 1,
                ',' if depth == 1 && !rest[index + 1..].trim_start().starts_with('}') => {
                    modules.extend(split_identifiers(&rest[index..]).next());
                }
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    modules
}

fn get_inherent_impl_type(line: &str) -> Option<&str> {
    let header = line
        .strip_prefix("impl")
        .filter(|header| header.ends_with('{') && !header.contains(" for "))?;
    let header = header.trim_end_matches(['{', ' ']);
    let without_arguments = if header.ends_with('>') { header.rsplit_once('<')?.0 } else { header };
    split_identifiers(without_arguments).last()
}

fn split_identifiers(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn find_mentions<'a>(
    files: impl Iterator<Item = &'a SourceFile>,
    patterns: &[&str],
) -> Vec<String> {
    let mut mentions = Vec::new();
    for file in files {
        let found = patterns.iter().filter(|pattern| file.code.contains(**pattern));
        mentions.extend(found.map(|pattern| format!("{} has {pattern}", file.path)));
    }
    mentions
}

fn is_test(file: &SourceFile) -> bool {
    file.path.ends_with("tests.rs")
        || file.path.ends_with("testing.rs")
        || file.path.contains("/tests/")
}

const CRATE_SOURCES: [&str; 3] = ["node/src", "protocol/src", "transcript-adapters/src"];
const MAX_LINES: usize = 500;
