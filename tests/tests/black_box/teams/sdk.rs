//! The official TypeScript client, whose checks are in `tests/mcp-client`.

use std::path::PathBuf;
use std::process::Command;

use orca_tests::TestEnvironment;
use orca_tests::git::Checkout;

#[test]
#[ignore = "needs the client that scripts/test-mcp installs"]
fn the_official_client_lists_and_calls_every_tool() {
    let installed = PathBuf::from(std::env::var_os("ORCA_TEST_MCP_CLIENT").unwrap());
    let home = TestEnvironment::new().start_node("home");
    let mut client = Command::new(installed.join("node_modules/.bin/node"));
    home.environment
        .configure_command(&mut client)
        .env("ORCA_HOME", &home.home)
        .current_dir(Checkout::new(&home, "app").root);
    let output = client.arg(installed.join("client.ts")).output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "28 tools\n",
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
