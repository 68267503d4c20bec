//! Saves the state of two nodes as text, and restores it.
//!
//! Cursors, message ids, request digests and mirror names are digests over absolute paths, and mesh
//! statements are signed over addresses. A fixture is therefore written and restored at a fixed
//! root with fixed loopback addresses, and a file lock serializes its users.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use orca_tests::{Node, TestEnvironment};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The Run home `home` and the worker node `box`.
pub struct Fixture {
    pub home: Node,
    pub remote: Node,
    /// Dropped after the nodes, and so after the root directory.
    _lock: File,
}

impl Fixture {
    /// Creates empty nodes that run `binary`. Neither is started.
    pub fn create_empty(binary: &Path) -> Self {
        let lock = File::open(LOCK_PATH).or_else(|_| File::create(LOCK_PATH)).unwrap();
        lock.lock().unwrap();
        remove_stale_root(binary);
        let root = Path::new(ROOT);
        let directory = tempfile::Builder::new()
            .prefix(root.file_name().unwrap())
            .rand_bytes(0)
            .tempdir_in(root.parent().unwrap())
            .unwrap();
        let environment = TestEnvironment::in_directory(directory, binary);
        let [home, remote] = NODES.map(|(name, address)| {
            fs::create_dir_all(get_orca_home(name)).unwrap();
            let mut node = Node::with_home(&environment, name, get_orca_home(name));
            node.listen = address.to_owned();
            node
        });
        Self { home, remote, _lock: lock }
    }

    /// Restores the fixture in `source` for nodes that run `binary`. Neither is started.
    pub fn restore(source: &Path, binary: &Path) -> Self {
        let fixture = Self::create_empty(binary);
        for node in fixture.get_nodes() {
            restore_node(&source.join(&node.name), &node.home);
        }
        for name in ["transcripts.jsonl", "git.jsonl"] {
            read_json_lines::<Entry>(&source.join(name)).iter().for_each(Entry::restore);
        }
        fixture
    }

    /// Writes the state of the nodes, which must not be running, to `destination`.
    pub fn save(&self, destination: &Path) {
        let environment = &self.home.environment;
        let mut git_entries = Vec::new();
        for node in self.get_nodes() {
            save_node(&node.home, &destination.join(&node.name));
            for name in ["repos", "worktrees"] {
                collect_entries(&node.home.join(name), &mut git_entries);
            }
        }
        collect_entries(&environment.root().join("git"), &mut git_entries);
        collect_entries(&environment.home().join(".gitconfig"), &mut git_entries);
        write_json_lines(&destination.join("git.jsonl"), &git_entries);

        let (mut paths, mut transcripts) = (environment.list_transcripts(), Vec::new());
        paths.sort();
        paths.iter().for_each(|path| collect_entries(path, &mut transcripts));
        write_json_lines(&destination.join("transcripts.jsonl"), &transcripts);
    }

    pub fn get_nodes(&self) -> [&Node; 2] {
        [&self.home, &self.remote]
    }

    pub fn get_node(&self, name: &str) -> &Node {
        self.get_nodes().into_iter().find(|node| node.name == name).unwrap()
    }
}

pub fn get_fixture_directory(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

pub fn read_json_lines<T: DeserializeOwned>(path: &Path) -> Vec<T> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn write_json_lines<T: Serialize>(path: &Path, items: &[T]) {
    let lines = items.iter().map(|item| serde_json::to_string(item).unwrap() + "\n");
    fs::write(path, lines.collect::<String>()).unwrap();
}

/// Returns the paths in `directory`, sorted.
pub fn list_directory(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn get_orca_home(node_name: &str) -> PathBuf {
    Path::new(ROOT).join("nodes").join(node_name)
}

/// A test process that was killed leaves its root directory and its nodes behind.
fn remove_stale_root(binary: &Path) {
    if !Path::new(ROOT).exists() {
        return;
    }
    for (name, _) in NODES {
        let mut shutdown = Command::new(binary);
        shutdown.args(["shutdown", "--all"]).env_clear().env("ORCA_HOME", get_orca_home(name));
        shutdown.output().unwrap();
    }
    fs::remove_dir_all(ROOT).unwrap();
}

fn save_node(orca_home: &Path, destination: &Path) {
    for name in BINARY_DIRECTORIES {
        fs::create_dir_all(destination.join(name)).unwrap();
        for path in list_directory(&orca_home.join(name)) {
            let bytes = fs::read(&path).unwrap();
            let lines: String = bytes.chunks(48).map(|chunk| hex::encode(chunk) + "\n").collect();
            let hex_path = destination.join(name).join(path.file_name().unwrap());
            fs::write(hex_path.with_added_extension("hex"), lines).unwrap();
        }
    }
    let database = Connection::open(orca_home.join("orca.db")).unwrap();
    fs::write(destination.join("orca.sql"), dump_database(&database).unwrap()).unwrap();
}

fn restore_node(source: &Path, orca_home: &Path) {
    for name in BINARY_DIRECTORIES {
        fs::create_dir_all(orca_home.join(name)).unwrap();
        for path in list_directory(&source.join(name)) {
            let bytes = hex::decode(fs::read_to_string(&path).unwrap().replace('\n', "")).unwrap();
            fs::write(orca_home.join(name).join(path.file_stem().unwrap()), bytes).unwrap();
        }
    }
    let database = Connection::open(orca_home.join("orca.db")).unwrap();
    database.execute_batch(&fs::read_to_string(source.join("orca.sql")).unwrap()).unwrap();
    // Request ids expire after 30 days, and invites after 15 minutes.
    let renew = "UPDATE requests SET created_at = unixepoch() * 1000;
        UPDATE invites SET expires_at = (unixepoch() + 900) * 1000;
        PRAGMA journal_mode = WAL;";
    database.execute_batch(renew).unwrap();
}

fn dump_database(database: &Connection) -> rusqlite::Result<String> {
    let version: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let mut dump =
        format!("BEGIN;\nPRAGMA defer_foreign_keys = ON;\nPRAGMA user_version = {version};\n");
    let mut schema = database.prepare(
        "SELECT type, name, sql FROM sqlite_schema WHERE sql NOT NULL
         ORDER BY name = 'sqlite_sequence', rowid",
    )?;
    let objects: Vec<(String, String, String)> =
        schema.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    for (_, _, sql) in objects.iter().filter(|(_, name, _)| name != "sqlite_sequence") {
        writeln!(dump, "{sql};").unwrap();
    }
    for (_, table, _) in objects.iter().filter(|(kind, ..)| kind == "table") {
        if table == "sqlite_sequence" {
            dump += "DELETE FROM sqlite_sequence;\n";
        }
        let mut select = database.prepare(&format!("SELECT * FROM {table} ORDER BY rowid"))?;
        let column_count = select.column_count();
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let values: Vec<_> =
                (0..column_count).map(|index| format_literal(row.get_ref_unwrap(index))).collect();
            writeln!(dump, "INSERT INTO {table} VALUES ({});", values.join(", ")).unwrap();
        }
    }
    Ok(dump + "COMMIT;\n")
}

fn format_literal(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Text(text) => format!("'{}'", str::from_utf8(text).unwrap().replace('\'', "''")),
        ValueRef::Blob(bytes) => format!("X'{}'", hex::encode(bytes)),
    }
}

/// A file or an empty directory, by its path relative to [`ROOT`].
#[derive(Serialize, Deserialize)]
struct Entry {
    path: PathBuf,
    /// `text` or `hex` with the file's content. Empty for a directory.
    #[serde(flatten)]
    content: BTreeMap<String, String>,
}

impl Entry {
    fn restore(&self) {
        let path = Path::new(ROOT).join(&self.path);
        let bytes = match self.content.first_key_value() {
            None => return fs::create_dir_all(path).unwrap(),
            Some((encoding, digits)) if encoding == "hex" => hex::decode(digits).unwrap(),
            Some((_, text)) => text.clone().into_bytes(),
        };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

fn collect_entries(path: &Path, entries: &mut Vec<Entry>) {
    let children = list_directory(path);
    if !children.is_empty() {
        return children.iter().for_each(|child| collect_entries(child, entries));
    }
    let content = path.is_file().then(|| match String::from_utf8(fs::read(path).unwrap()) {
        Ok(text) => ("text".to_owned(), text),
        Err(error) => ("hex".to_owned(), hex::encode(error.as_bytes())),
    });
    let path = path.strip_prefix(ROOT).unwrap().to_owned();
    entries.push(Entry { path, content: content.into_iter().collect() });
}

pub const ROOT: &str = "/tmp/orca-fixture";
const LOCK_PATH: &str = "/tmp/orca-fixture.lock";
/// The ports are below the ephemeral range, from which every other test's nodes get theirs.
const NODES: [(&str, &str); 2] = [("home", "127.67.68.1:16768"), ("box", "127.67.68.2:16769")];
const BINARY_DIRECTORIES: [&str; 2] = ["spool", "screens"];
