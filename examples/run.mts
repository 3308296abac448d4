// Runs a program, and then the same as a tool call. Needs SANDFLEET_URL and SANDFLEET_API_KEY.
// From Node 22.18: node run.mts. With an older Node, compile it with tsc first.

interface Run {
  status: string;
  stdout: string;
}

interface ToolResult {
  status: string;
  output: string;
}

async function post<Result>(path: string, body: object): Promise<Result> {
  const reply = await fetch(process.env.SANDFLEET_URL + path, {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.SANDFLEET_API_KEY}` },
    body: JSON.stringify(body),
  });
  if (!reply.ok) throw new Error(((await reply.json()) as { detail: string }).detail);
  return (await reply.json()) as Result;
}

const code = "console.log(6 * 7)";

const run = await post<Run>("/v1/runs", { template: "javascript", code });
console.log(run.status, run.stdout.trimEnd());

const call = await post<ToolResult>("/v1/tools/run_javascript/calls", { arguments: { code } });
console.log(call.status, call.output.trimEnd());
