// A JavaScript context: runs cells one after another in one global scope.
// Requests come on descriptor 3 and messages go to 4, each a line of JSON. leases/context.hpp lists them.
'use strict';

const fs = require('fs');
const inspector = require('inspector');
const { createRequire } = require('module');
const net = require('net');
const readline = require('readline');
const util = require('util');
const vm = require('vm');

const REQUESTS_FD = 3;
const MESSAGES_FD = 4;
const MOST_TEXT_AT_ONCE = 16384;
const MOST_TEXT = 1000000;
const HANDOVER = Symbol.for('sandfleet');

const session = new inspector.Session();
let interrupt = null;

function send(message) {
  // Half of a surrogate pair is not text that the daemon takes.
  const wellFormed = (key, value) => (typeof value === 'string' ? Buffer.from(value).toString() : value);
  fs.writeFileSync(MESSAGES_FD, `${JSON.stringify(message, wellFormed)}\n`);
}

function capture(name) {
  const decoder = new util.TextDecoder();
  process[name].write = (chunk, encoding, callback) => {
    const bytes = Buffer.from(chunk);
    for (let start = 0; start < bytes.length; start += MOST_TEXT_AT_ONCE) {
      send({ type: name, text: decoder.decode(bytes.subarray(start, start + MOST_TEXT_AT_ONCE), { stream: true }) });
    }
    process.nextTick([encoding, callback].find((each) => typeof each === 'function') ?? (() => {}));
    return true;
  };
}

// A cell is a script, in which `import` statements do not exist.
function withRequires(code) {
  const statement = /^import\s+(?:([\w$]+)\s*,?\s*)?(?:\*\s+as\s+([\w$]+)|(\{[^}]*\}))?\s*from\s*(['"][^'"]+['"]);?/gm;
  return code.replace(statement, (whole, main, all, named, from) => [
    main && `var ${main} = ((loaded) => loaded.default ?? loaded)(require(${from}));`,
    all && `var ${all} = require(${from});`,
    named && `var ${named.replace(/\s+as\s+/g, ': ')} = require(${from});`,
  ].filter(Boolean).join(' '));
}

function valueOf({ objectId, value, unserializableValue }) {
  if (!objectId) return unserializableValue ? vm.runInThisContext(unserializableValue) : value;
  const functionDeclaration = 'function () { "use strict"; globalThis[Symbol.for("sandfleet")] = this; }';
  session.post('Runtime.callFunctionOn', { objectId, functionDeclaration });
  return globalThis[HANDOVER];
}

// The inspector's REPL mode gives `await` at the top level, and lets a later cell declare a name again.
function evaluate(code, name) {
  return new Promise((resolve, reject) => {
    const stop = () => reject(Object.assign(new Error('the cell was interrupted'), { name: 'Interrupted', stack: '' }));
    interrupt = stop;
    const request = { expression: `${withRequires(code)}\n//# sourceURL=${name}`, replMode: true, objectGroup: 'cell' };
    globalThis[HANDOVER] = () => {
      send({ type: 'begun' });
      session.post('Runtime.evaluate', request, (failure, reply) => {
        if (failure) stop();
        else if (reply.exceptionDetails) reject(valueOf(reply.exceptionDetails.exception));
        else Promise.resolve(valueOf(reply.result)).then(resolve, reject);
      });
    };
    try {
      vm.runInThisContext('globalThis[Symbol.for("sandfleet")]()', { breakOnSigint: true });
    } catch {
      stop();
    }
  });
}

function formatsOf(value) {
  const text = typeof value === 'string' ? value : util.inspect(value, { depth: 4 });
  const formats = { text: text.slice(0, MOST_TEXT) };
  if (Array.isArray(value) || value?.constructor === Object) {
    try {
      if (JSON.stringify(value).length < MOST_TEXT) formats.json = value;
    } catch {
      // It has a cycle or a BigInt, and so only text.
    }
  }
  return formats;
}

function describe(thrown) {
  const isError = util.types.isNativeError(thrown);
  const value = String(isError ? thrown.message : formatsOf(thrown).text).slice(0, MOST_TEXT);
  const lines = isError ? String(thrown.stack).split('\n') : [];
  const ours = lines.findIndex((line) => line.includes('node:inspector') || line.includes(__filename));
  const traceback = lines.slice(0, ours < 0 ? undefined : ours).join('\n').slice(0, MOST_TEXT);
  return { name: isError ? String(thrown.name) : 'Error', value, traceback };
}

async function runCell({ code, env, count }) {
  const before = { ...process.env };
  Object.assign(process.env, env);
  try {
    const value = await evaluate(code, `cell-${count}`);
    if (value !== undefined) send({ type: 'result', is_main: true, formats: formatsOf(value) });
  } catch (thrown) {
    send({ type: 'error', ...describe(thrown) });
  }
  interrupt = null;
  session.post('Runtime.releaseObjectGroup', { objectGroup: 'cell' });
  for (const name of Object.keys(env)) {
    if (name in before) process.env[name] = before[name];
    else delete process.env[name];
  }
  send({ type: 'done' });
}

async function serve() {
  session.connect();
  ['stdout', 'stderr'].forEach(capture);
  globalThis.require = createRequire(`${process.cwd()}/`);
  globalThis.display = (value) => send({ type: 'result', is_main: false, formats: formatsOf(value) });
  process.on('SIGINT', () => interrupt?.());
  // A timer's fault is not worth the context.
  process.on('uncaughtException', (error) => console.error(error));
  for await (const line of readline.createInterface(new net.Socket({ fd: REQUESTS_FD, writable: false }))) {
    await runCell(JSON.parse(line));
  }
  process.exit(1);
}

serve();
