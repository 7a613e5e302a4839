"use strict";
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");

assert.deepEqual(Object.keys(require("node:os").networkInterfaces()), ["lo"], "these checks must have no way out");
const load = require("node:module").createRequire(`${process.env.CLIENTS}/`);
const { Sandbox } = load("@e2b/code-interpreter");
const e2b = load("e2b");

async function until(condition) {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, "gave up waiting");
    await sleep(10);
  }
}

function inSandbox(name, check) {
  test(name, async () => {
    const box = await Sandbox.create({ metadata: { "a&b": "c=é %20" }, envs: { A: "1" } });
    try {
      await check(box);
    } finally {
      await box.kill();
    }
  });
}

inSandbox("create, list, connect and kill", async (box) => {
  const listed = await Sandbox.list({ query: { metadata: { "a&b": "c=é %20" }, state: ["running"] } }).nextItems();
  assert.deepEqual(listed.map((each) => each.sandboxId), [box.sandboxId]);
  await box.setTimeout(3_000_000);
  assert.ok((await box.getInfo()).endAt - Date.now() > 2_900_000);
  assert.equal((await (await e2b.Sandbox.connect(box.sandboxId)).commands.run("echo $A")).stdout, "1\n");
  await assert.rejects(Sandbox.connect(box.sandboxId, { apiKey: process.env.OTHER_KEY }), /not found/);
  await assert.rejects(Sandbox.create("absent"), /no template or snapshot called/);
  await assert.rejects(box.commands.run("id", { user: "root" }), /no root/);
  await box.kill();
  assert.equal(await box.isRunning(), false);
  await assert.rejects(box.commands.run("true"), e2b.TimeoutError);
});

inSandbox("code", async (box) => {
  const lines = [];
  const done = await box.runCode("x = 41; print('é'); x + 1", { onStdout: (each) => lines.push(each.line) });
  assert.deepEqual([done.text, lines.join(""), done.executionCount], ["42", "é\n", 1]);
  assert.equal((await box.runCode("1 / 0")).error.name, "ZeroDivisionError");
  await assert.rejects(box.runCode("import time; time.sleep(100)", { timeoutMs: 500 }), /timed out/);
  assert.equal((await box.runCode("x")).text, "41");
  const context = await box.createCodeContext({ cwd: "/tmp" });
  assert.equal((await box.runCode("x", { context })).error.name, "NameError");
  await box.restartCodeContext(context);
  await box.removeCodeContext(context);
  assert.equal((await box.listCodeContexts()).length, 1);
  const [plot] = (await box.runCode("import matplotlib.pyplot as plt; plt.bar(['a'], [2]); plt.show()")).results;
  assert.deepEqual([plot.png.slice(0, 5), plot.chart.type, plot.chart.elements[0].value], ["iVBOR", "bar", 2]);
});

inSandbox("commands", async (box) => {
  await assert.rejects(box.commands.run("echo no >&2; exit 3"), { exitCode: 3, stderr: "no\n" });
  await assert.rejects(box.commands.run("sleep 100", { timeoutMs: 500 }), e2b.TimeoutError);
  await until(async () => (await box.commands.list()).length === 0);
  const cat = await box.commands.run("cat", { background: true, stdin: true });
  assert.deepEqual((await box.commands.list()).map((each) => each.pid), [cat.pid]);
  await box.commands.sendStdin(cat.pid, "é");
  await box.commands.closeStdin(cat.pid);
  assert.equal((await cat.wait()).stdout, "é");
  assert.equal(await box.commands.kill(cat.pid), false);

  let seen = "";
  const shell = await box.pty.create({ cols: 80, rows: 24, onData: (data) => (seen += Buffer.from(data)) });
  await box.pty.resize(shell.pid, { cols: 120, rows: 40 });
  await box.pty.sendInput(shell.pid, Buffer.from("stty size; exit\n"));
  await shell.wait();
  assert.match(seen, /40 120/);
});

inSandbox("files", async (box) => {
  assert.equal(await box.files.makeDir("d"), true);
  const events = [];
  const watcher = await box.files.watchDir("d", (event) => events.push(`${event.type} ${event.name}`));
  await box.files.write([{ path: 'd/a"b', data: "é" }, { path: "/tmp/empty", data: "" }]);
  await box.files.write("d/bytes", new Uint8Array([0, 255]).buffer, { gzip: true });
  await until(() => events.includes("create bytes"));
  await watcher.stop();
  assert.deepEqual([await box.files.read('d/a"b'), await box.files.read("/tmp/empty")], ["é", ""]);
  assert.deepEqual([...(await box.files.read("d/bytes", { format: "bytes" }))], [0, 255]);
  assert.deepEqual((await box.files.list("d")).map((each) => [each.name, each.size]), [['a"b', 2], ["bytes", 2]]);
  assert.equal((await box.files.rename("d/bytes", "moved")).path, "/home/user/moved");
  await box.files.remove("d");
  assert.equal(await box.files.exists("d"), false);
  await assert.rejects(box.files.read("d"), e2b.NotFoundError);
});

inSandbox("pause and snapshots", async (box) => {
  await box.runCode("x = 1");
  const snapshot = await box.createSnapshot();
  await box.runCode("x = 2");
  await box.pause();
  assert.equal((await box.getInfo()).state, "paused");
  const [resumed, copy] = [await Sandbox.connect(box.sandboxId), await Sandbox.create(snapshot.snapshotId)];
  assert.deepEqual([(await resumed.runCode("x")).text, (await copy.runCode("x")).text], ["2", "1"]);
  await copy.kill();
  assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), true);
});
