// Loaded by `node --require runner.js main.js`. It blocks until the run arrives, and Node then runs main.js as usual.
// guest/child.hpp describes the control socket.
'use strict';

const fs = require('fs');

const CONTROL_FD = 3;

function preload() {
  const names = process.env.SANDFLEET_PRELOAD.split(' ').filter(Boolean);
  delete process.env.SANDFLEET_PRELOAD;
  names.forEach((name) => require(name));
}

// Uses the console and the standard streams without printing anything. Node builds them on first use, which takes
// longer than a short run.
function rehearse() {
  process.stderr.write('');
  const { write } = process.stdout;
  process.stdout.write = (text, ...rest) => write.call(process.stdout, '', ...rest);
  console.log(1, 'a', { b: [2] });
  delete process.stdout.write;
}

function readVariables() {
  const chunk = Buffer.alloc(4096);
  let request = Buffer.alloc(0);
  while (request.at(-1) !== 0 || (request.length > 1 && request.at(-2) !== 0)) {
    const size = fs.readSync(CONTROL_FD, chunk);
    if (size === 0) process.exit(1);
    request = Buffer.concat([request, chunk.subarray(0, size)]);
  }
  for (const entry of request.toString().split('\0').filter(Boolean)) {
    const equals = entry.indexOf('=');
    process.env[entry.slice(0, equals)] = entry.slice(equals + 1);
  }
}

// Worker threads load this file again, and must skip the wait.
if ('SANDFLEET_PRELOAD' in process.env) {
  process.execArgv.length = 0;
  delete require.cache[__filename];
  preload();
  rehearse();
  fs.writeSync(CONTROL_FD, 'r');
  readVariables();
  fs.closeSync(CONTROL_FD);
}
