// A JavaScript context: runs cells one after another in one global scope.
// Requests come on descriptor 3 and messages go to 4, each a line of JSON. leases/context.hpp lists them.
'use strict';

const fs = require('fs');
const inspector = require('inspector');
const Module = require('module');
const net = require('net');
const readline = require('readline');
const util = require('util');
const vm = require('vm');

const REQUESTS_FD = 3;
const MESSAGES_FD = 4;
const MOST_TEXT_AT_ONCE = 16384;
const MOST_TEXT = 1000000;
const HANDOVER = Symbol.for('sandfleet');
const LOADER = 'sandfleetImport';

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

// Gives the line of the first syntax error, from 0, or -1.
function faultyLine(code) {
  try {
    new vm.Script(`async () => {${code}\n}`, { filename: 'cell' });
    return -1;
  } catch (error) {
    return Number(/^cell:(\d+)/.exec(error.stack)?.[1] ?? 1) - 1;
  }
}

function declarations(whole, main, all, named, from) {
  const loaded = `await ${LOADER}(${from})`;
  return [
    main && `const ${main} = (${loaded}).default;`,
    all && `const ${all} = ${loaded};`,
    named && `const ${named.replace(/\s+as\s+/g, ': ')} = ${loaded};`,
  ].filter(Boolean).join(' ') || `void ${loaded};`;
}

// A cell is a script, which cannot import. The parser says which of these words are code, and not in a string.
function withImports(cell) {
  const statement = /\bimport\b\s*(?:([\w$]+)\s*,?\s*)??(?:\*\s*as\s+([\w$]+)|(\{[^}]*\}))?\s*(?:from\s*)?(['"].+?['"]);?/;
  let code = cell;
  for (let line; statement.test(code) && (line = faultyLine(code)) >= 0;) {
    const before = code.split('\n', line).reduce((length, each) => length + each.length + 1, 0);
    const rest = code.slice(before);
    const at = rest.search(statement);
    if (at < 0 || rest.slice(0, at).includes('\n')) return code;
    code = code.slice(0, before) + rest.replace(statement, declarations);
  }
  const isCode = (at) => faultyLine(`${code.slice(0, at)}import 0${code.slice(at + 'import'.length)}`) >= 0;
  return code.replace(/(?<![.\w$])import(?=\s*\()/g, (word, at) => (isCode(at) ? LOADER : word));
}

// Resolves names as a file in the context's folder would.
function makeLoader() {
  const loader = new Module('cell');
  loader._compile('module.exports = (name) => import(name);', `${process.cwd()}/cell.js`);
  return loader.exports;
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
    const request = { expression: `${withImports(code)}\n//# sourceURL=${name}`, replMode: true, objectGroup: 'cell' };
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
  globalThis.require = Module.createRequire(`${process.cwd()}/`);
  Object.defineProperty(globalThis, LOADER, { value: makeLoader() });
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
