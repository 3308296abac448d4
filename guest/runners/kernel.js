// A JavaScript or TypeScript context, as its argument says: runs cells one after another in one global scope.
// Requests come through kernel_reader.js, and messages go to descriptor 4.
// services/sandboxes/kernel_messages.hpp lists both.
'use strict';

const fs = require('fs');
const inspector = require('inspector');
const Module = require('module');
const util = require('util');
const vm = require('vm');
const { Worker } = require('worker_threads');

const random = require('./kernel_random.js');
const { Phase, readFirstRequest } = require('./kernel_reader.js');

const MESSAGES_FD = 4;
const MOST_TEXT_AT_ONCE = 16384;
const MOST_TEXT = 1000000;
const MOST_DEPTH = 60;
const HANDOVER = Symbol.for('sandfleet');
const LOADER = 'sandfleetImport';

const typescript = process.argv.splice(2)[0] === 'typescript' ? require('./kernel_typescript.js') : null;
const session = new inspector.Session();
const phase = new Phase();
let running = null; // The running cell, with the values that its environment variables had before it.

// A lone surrogate is not valid text, so it is written as an escape, as Node does when it shows a string.
function wellFormed(key, value) {
  return typeof value === 'string' ? value.replace(/\p{Surrogate}/gu, escapeOf) : value;
}

function escapeOf(unit) {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

// One call writes the whole line, so an interrupt cannot cut it short.
function send(message) {
  fs.writeSync(MESSAGES_FD, `${JSON.stringify(message, wellFormed)}\n`);
}

function capture(name) {
  const decoder = new util.TextDecoder('utf-8', { ignoreBOM: true });
  process[name].write = (chunk, encoding, callback) => {
    const bytes = typeof chunk === 'string' && typeof encoding === 'string'
      ? Buffer.from(chunk, encoding) : Buffer.from(chunk);
    for (let start = 0; start < bytes.length; start += MOST_TEXT_AT_ONCE) {
      send({ type: name, text: decoder.decode(bytes.subarray(start, start + MOST_TEXT_AT_ONCE), { stream: true }) });
    }
    process.nextTick([encoding, callback].find((each) => typeof each === 'function') ?? (() => {}));
    return true;
  };
}

// Returns the zero-based line of the first syntax error, or -1 if there is none.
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

// A cell is a script, which can neither import nor export. So its imports become calls of the loader, and `export` is
// dropped from its declarations. Syntax errors show which of those words are code, and which are inside a string.
function asScript(cell) {
  const statement = /\bimport\b\s*(?:([\w$]+)\s*,?\s*)??(?:\*\s*as\s+([\w$]+)|(\{[^}]*\}))?\s*(?:from\s*)?(['"].+?['"]);?/;
  const exporting = /^[ \t]*export\s+(?:default\s+|\{[^}]*\}(?!\s*from\b);?|(?=async|class|const|function|let|var))/m;
  const blanked = (words) => words.replace(/\S/g, ' ');
  let code = cell;
  for (let line; (statement.test(code) || exporting.test(code)) && (line = faultyLine(code)) >= 0;) {
    const before = code.split('\n', line).reduce((length, each) => length + each.length + 1, 0);
    const rest = code.slice(before);
    const at = rest.search(statement);
    if (rest.search(exporting) === 0) {
      code = code.slice(0, before) + rest.replace(exporting, blanked);
    } else if (at >= 0 && !rest.slice(0, at).includes('\n')) {
      code = code.slice(0, before) + rest.replace(statement, declarations);
    } else {
      return code;
    }
  }
  const isCode = (at) => faultyLine(`${code.slice(0, at)}import 0${code.slice(at + 'import'.length)}`) >= 0;
  return code.replace(/(?<![.\w$])import(?=\s*\()/g, (word, at) => (isCode(at) ? LOADER : word));
}

// Returns an `import` function that resolves names as a file in the context's folder would.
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
    const script = asScript(typescript ? typescript.compile(code, name) : code);
    const request = { expression: `${script}\n//# sourceURL=${name}`, replMode: true, objectGroup: 'cell' };
    session.post('Runtime.evaluate', request, (failure, reply) => {
      if (failure) reject(interruption());
      else if (reply.exceptionDetails) reject(valueOf(reply.exceptionDetails.exception));
      else Promise.resolve(valueOf(reply.result)).then(resolve, reject);
    });
  });
}

function interruption() {
  return Object.assign(new Error('the cell was interrupted'), { name: 'Interrupted', stack: '' });
}

function shortened(text) {
  if (text.length <= MOST_TEXT) return text;
  const head = text.slice(0, MOST_TEXT / 2).replace(/[\ud800-\udbff]$/, '');
  const tail = text.slice(-MOST_TEXT / 2).replace(/^[\udc00-\udfff]/, '');
  return `${head}... (${text.length - head.length - tail.length} characters cut) ...${tail}`;
}

// Returns JSON text in ASCII. Throws if the text is too large, or if JSON cannot hold the value: JSON.stringify would
// turn NaN into null and a Map into {}.
function exactJson(whole) {
  let room = MOST_TEXT;
  const spend = (text) => {
    room -= text.length + 1;
    if (room < 0) throw new RangeError('too large');
    return text;
  };
  const write = (given, depth) => {
    const value = typeof given?.toJSON === 'function' ? given.toJSON() : given;
    if (depth > MOST_DEPTH) throw new RangeError('too deep');
    if (Object.is(value, -0)) return spend('-0.0');
    if (typeof value === 'string') return spend(JSON.stringify(value));
    if (value === null || ['boolean', 'bigint'].includes(typeof value) || Number.isFinite(value)) return spend(`${value}`);
    if (Array.isArray(value)) return `${spend('[')}${Array.from(value, (each) => write(each, depth + 1)).join()}]`;
    if (Object.prototype.toString.call(value) !== '[object Object]') throw new TypeError('not a value of JSON');
    const members = Object.entries(value).filter(([, each]) => each !== undefined);
    return `${spend('{')}${members.map(([key, each]) => `${write(key, 0)}:${write(each, depth + 1)}`).join()}}`;
  };
  return write(whole, 0).replace(/[^ -~]/g, escapeOf);
}

function textOf(value) {
  return typeof value === 'string' ? value : util.inspect(value, { depth: 4 });
}

function resultOf(value, isMain) {
  const text = textOf(value);
  const formats = { text: shortened(text) };
  if (Array.isArray(value) || value?.constructor === Object) {
    try {
      formats.json = exactJson(value);
    } catch {
      // The result then has only its text form.
    }
  }
  return { type: 'result', is_main: isMain, is_cut: text.length > MOST_TEXT, formats };
}

function errorOf(thrown) {
  const isError = util.types.isNativeError(thrown);
  const value = String(isError ? thrown.message : textOf(thrown));
  const lines = isError ? String(thrown.stack).split('\n') : [];
  const ours = lines.findIndex((line) => line.includes('node:inspector') || line.includes(__filename));
  const stack = lines.slice(0, ours < 0 ? undefined : ours).join('\n');
  const traceback = typescript ? typescript.withSourcePositions(stack) : stack;
  return {
    type: 'error',
    name: isError ? String(thrown.name) : 'Error',
    value: shortened(value),
    traceback: shortened(traceback),
    is_cut: Math.max(value.length, traceback.length) > MOST_TEXT,
  };
}

// Does nothing if the cell has ended already, as when the promise of an interrupted cell settles later.
function finish(cell, message) {
  if (cell !== running) return;
  phase.set(Phase.IDLE);
  running = null;
  if (message) send(message);
  session.post('Runtime.releaseObjectGroup', { objectGroup: 'cell' });
  for (const [name, value] of cell.variablesBefore) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  send({ type: 'done' });
  cell.after?.();
}

// The reader thread may terminate this function at any point after `begun`. The reader then passes on the interrupt,
// which finishes the cell.
function runCell({ code, env, count }) {
  const cell = { variablesBefore: Object.keys(env).map((name) => [name, process.env[name]]) };
  running = cell;
  Object.assign(process.env, env);
  phase.set(Phase.RUNNING);
  send({ type: 'begun' });
  evaluate(code, `cell-${count}`)
    .then((value) => (value === undefined || cell !== running ? null : resultOf(value, true)))
    .catch(errorOf)
    .then((message) => finish(cell, message), (fault) => finish(cell, errorOf(fault)));
  phase.set(Phase.WAITING);
}

function handle(request) {
  if (request.sync) {
    if (request.reseeds) random.reseed();
    const answer = () => send({ type: 'synced', text: request.sync });
    if (running) running.after = answer;
    else answer();
  } else if (!request.interrupt) {
    runCell(request);
  } else if (running) {
    finish(running, errorOf(interruption()));
  }
}

function serve() {
  // A cell may start Node again with these options, as child_process.fork does.
  process.execArgv = process.execArgv.filter((option) => !option.includes('async-hooks'));
  session.connect();
  random.prepare();
  ['stdout', 'stderr'].forEach(capture);
  globalThis.require = Module.createRequire(`${process.cwd()}/`);
  Object.defineProperty(globalThis, LOADER, { value: makeLoader() });
  globalThis.display = (value) => send(resultOf(value, false));
  // An exception in a timer must not end the context.
  process.on('uncaughtException', (error) => console.error(error));

  const first = readFirstRequest();
  const reader = new Worker(`${__dirname}/kernel_reader.js`, { workerData: phase.memory, env: {}, execArgv: [] });
  reader.on('message', handle);
  reader.on('exit', () => process.exit(1));
  setImmediate(handle, first);
}

serve();
