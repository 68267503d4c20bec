// Lists and calls every tool of `orca mcp`, in each role. It runs in a repository, with a node and
// fake agents around it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { CallToolResultSchema } from "@modelcontextprotocol/sdk/types.js";

type Fields = Record<string, unknown>;
type Session = { client: Client; call: (name: string, parameters?: Fields, meta?: Fields) => Promise<Fields> };

const scratch = process.env["TMPDIR"] ?? ".";
const listed = new Set<string>();
const called = new Set<string>();
const clients: Client[] = [];

function orca(...args: string[]): Fields {
  return JSON.parse(execFileSync("orca", ["--json", ...args], { encoding: "utf8" })).result;
}

async function attempt(client: Client, name: string, parameters: Fields, _meta: Fields = {}): Promise<[boolean, Fields]> {
  const result = CallToolResultSchema.parse(await client.callTool({ name, arguments: parameters, _meta }));
  const [block] = result.content;
  assert(block?.type === "text");
  return [result.isError === true, JSON.parse(block.text)];
}

/** Each tool that is listed must refuse a parameter that it does not know, unless `lenient`. */
async function connect(flags: string[], variables: Fields = {}, lenient = false): Promise<Session> {
  const client = new Client({ name: "test", version: "1" });
  const env = { ...process.env, ...variables } as Record<string, string>;
  await client.connect(new StdioClientTransport({ command: "orca", args: ["mcp", ...flags], env }));
  clients.push(client);
  for (const { name, description } of (await client.listTools()).tools) {
    assert(description, `${name} is described`);
    listed.add(name);
    if (lenient) continue;
    const [isError, failure] = await attempt(client, name, { nonsense: 1 });
    const hint = failure["error"] ?? (failure["data"] as Fields)["hint"];
    assert(isError && typeof hint === "string", `${name}: ${JSON.stringify(failure)}`);
    if (failure["ok"] === false) {
      assert.equal(failure["errorCode"], name.startsWith("create_") ? "INVALID_PARAMS" : "INVALID_ARGS");
    }
  }
  const call = async (name: string, parameters: Fields = {}, meta: Fields = {}): Promise<Fields> => {
    const [isError, result] = await attempt(client, name, parameters, meta);
    assert(!isError && result["ok"] === true, `${name}: ${JSON.stringify(result)}`);
    called.add(name);
    return result;
  };
  return { client, call };
}

/** A session with the evidence that the pane's own agent has. */
async function connectAs(dispatch: unknown, role: string): Promise<Session> {
  const file = join(scratch, `capability-${role}`);
  orca("send", String(dispatch), `RUN echo $ORCA_DISPATCH_CAPABILITY > ${file}.new; mv ${file}.new ${file}`);
  while (!existsSync(file)) await pause(20);
  const capability = readFileSync(file, "utf8").trim();
  return connect([], { ORCA_DISPATCH_CAPABILITY: capability, ORCA_ROLE: role }, role === "worker");
}

function spec(label: string, more: Fields = {}): Fields {
  return { label, role: "developer", agent: "codex", ...more };
}

async function leadFromPane(): Promise<void> {
  const lead = await connectAs(orca("lead", "--agent", "claude")["dispatchId"], "lead");
  assert.equal((await lead.call("get_workspace_info"))["workflow"], null, "bad calls changed nothing");
  await lead.call("start_team");
  const { worker_id, worker_session_id } = await lead.call("create_worker", spec("dev", { worktree: "new-child" }));
  assert.equal((await lead.call("create_workers", { workers: [spec("a"), spec("b")] }))["success_count"], 2);
  assert.equal((await lead.call("list_workers"))["count"], 3);

  const member = await connectAs(worker_session_id, "member");
  for (const tool of ["read_lead_history", "lead_status", "read_lead"]) await member.call(tool, { worker_id });
  const report = { worker_id, message: "hello" };
  assert.equal((await attempt(member.client, "send_to_lead", report))[1]["code"], "CALLER_PROVENANCE_REQUIRED");
  assert.equal((await attempt(member.client, "send_to_lead", report, { threadId: "child" }))[1]["code"], "NESTED_AGENT_NOT_ALLOWED");
  const [rollout = ""] = globSync(`${process.env["HOME"]}/.codex/sessions/**/*.jsonl`);
  await member.call("send_to_lead", report, { threadId: rollout.slice(-42, -6) });

  const send = (message: string): Promise<Fields> => lead.call("send_to_worker", { target_session_id: worker_id, message });
  orca("wait", "dev");
  await send("SLEEP 600");
  const ids: unknown[] = [];
  for (const message of ["one", "two"]) ids.push((await send(message))["queued_message_id"]);
  await lead.call("merge_queued_messages", { worker_id, queued_message_ids: ids, message: "both" });
  await lead.call("update_queued_message", { worker_id, queued_message_id: ids[0], message: "changed" });
  assert.equal((await lead.call("get_worker_queue_status", { worker_id }))["queued_count"], 1);
  await lead.call("cancel_queued_message", { worker_id, queued_message_id: ids[0] });
  await lead.call("interrupt_worker", { target_session_id: worker_id, message: "RUN echo new > new.txt\nSAY written" });
  orca("wait", "dev");

  assert.equal((await lead.call("read_worker", { worker_id }))["result"], "written");
  assert.match(String((await lead.call("diff_worker", { worker_id }))["patch"]), /\+new/);
  await lead.call("list_available_models");
  await lead.call("switch_focus", { worker_id_or_label: "a" });
  for (const tool of ["worker_status", "pull_worker", "idle_worker", "archive_worker"]) await lead.call(tool, { worker_id });
  await lead.call("end_team");
}

async function leadFromOutside(): Promise<void> {
  const lead = await connect(["--lead"]);
  assert.match(lead.client.getInstructions() ?? "", /check_inbox/);
  await lead.call("start_team");
  await lead.call("create_worker", spec("dev", { initial_task: "SAY finished" }));
  assert.match(JSON.stringify((await lead.call("check_inbox"))["reports"]), /finished/);
}

async function workOnTask(): Promise<void> {
  const worker = await connectAs(orca("start", "--agent", "codex", "SAY ready")["dispatchId"], "worker");
  await worker.call("send", { body: "half way" });
  await worker.call("ask", { question: "Which one?" });
  await worker.call("worker_done", { outcome: "succeeded", summary: "All done." });
}

try {
  await leadFromPane();
  await leadFromOutside();
  await workOnTask();
  assert.deepEqual(called, listed);
  console.log(`${called.size} tools`);
} finally {
  await Promise.all(clients.map((client) => client.close()));
}
