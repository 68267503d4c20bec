//! Sets the real agents up to talk to the scripted model, with no account and no dialog.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use serde_json::json;

use crate::environment::get_binary_path;

pub struct RealAgents {
    installation: PathBuf,
    home: PathBuf,
    model: Child,
    url: String,
}

impl RealAgents {
    /// Returns `None` unless `ORCA_TEST_AGENTS` names the directory that they are installed in.
    pub fn prepare(root: &Path) -> Option<Self> {
        let installation = PathBuf::from(env::var_os("ORCA_TEST_AGENTS")?);
        let isolated =
            if_addrs::get_if_addrs().unwrap().iter().all(if_addrs::Interface::is_loopback);
        assert!(isolated, "real agents call their vendors; run them through scripts/test-agents");
        let mut model = Command::new(get_binary_path("scripted-model"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let url = BufReader::new(model.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let agents = Self { installation, home: root.join("home"), model, url };
        agents.write_settings(&root.join("work"));
        Some(agents)
    }

    pub fn program_directory(&self) -> PathBuf {
        self.installation.join("node_modules/.bin")
    }

    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let directory = |name: &str| self.home.join(name).display().to_string();
        let switches = [
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
            "CLAUDE_CODE_MAX_RETRIES",
            "DISABLE_AUTOUPDATER",
            "DISABLE_TELEMETRY",
            "PI_OFFLINE",
        ];
        let values = [
            ("SHELL", "/bin/bash".to_owned()),
            ("CODEX_HOME", directory(".codex")),
            ("CLAUDE_CONFIG_DIR", directory(".claude")),
            ("PI_CODING_AGENT_DIR", directory(".pi/agent")),
            ("ANTHROPIC_BASE_URL", self.url.clone()),
            ("ANTHROPIC_API_KEY", KEY.to_owned()),
            ("SCRIPTED_KEY", KEY.to_owned()),
        ];
        values.into_iter().chain(switches.map(|name| (name, "1".to_owned()))).collect()
    }

    fn write_settings(&self, work: &Path) {
        let (url, work) = (&self.url, work.display().to_string());
        let codex = format!(
            r#"model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, daemon_updates = false, daemon_auto_start = false }}
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
request_max_retries = 1
stream_max_retries = 1

[projects."{work}"]
trust_level = "trusted"
"#
        );
        let claude = json!({
            "hasCompletedOnboarding": true,
            "hasSeenAutoDefaultNudge": true,
            // A key is remembered by its last twenty characters.
            "customApiKeyResponses": {"approved": [KEY[KEY.len() - 20..]], "rejected": []},
            "projects": {work: {"hasTrustDialogAccepted": true}},
        });
        let provider = json!({"baseUrl": url, "api": "anthropic-messages", "apiKey": KEY, "models": [{"id": "scripted", "reasoning": true}]});
        let pi = json!({"defaultProvider": "scripted", "defaultModel": "scripted", "enableInstallTelemetry": false, "retry": {"maxRetries": 1, "baseDelayMs": 200}});
        let files = [
            (".codex/config.toml", codex),
            (".claude/.claude.json", claude.to_string()),
            (
                ".claude/settings.json",
                json!({"permissions": {"defaultMode": "default", "allow": ["Bash"]}}).to_string(),
            ),
            (".pi/agent/models.json", json!({"providers": {"scripted": provider}}).to_string()),
            (".pi/agent/settings.json", pi.to_string()),
        ];
        for (name, contents) in files {
            let path = self.home.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
    }
}

impl Drop for RealAgents {
    fn drop(&mut self) {
        let _ = self.model.kill();
        let _ = self.model.wait();
    }
}

const KEY: &str = "not-a-key-only-for-the-scripted-model";
