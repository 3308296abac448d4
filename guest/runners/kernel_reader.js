// The thread that reads a JavaScript context's requests from descriptor 3, and passes them to kernel.js in order.
// Interrupts are requests too, so an interrupt always reaches the cell that it was meant for. This thread also
// terminates code that would keep the main thread from ever seeing an interrupt.
'use strict';

const fs = require('fs');
const inspector = require('inspector');
const net = require('net');
const readline = require('readline');
const { isMainThread, parentPort, workerData } = require('worker_threads');

const REQUESTS_FD = 3;

// What the main thread is doing, in memory that both threads share.
class Phase {
  static IDLE = 0;
  static RUNNING = 1; // The cell has yet to reach its first `await`.
  static WAITING = 2; // The cell has gone back to the event loop.
  static HELD = 3; // The reader is terminating the running code, so the cell must not finish yet.

  constructor(memory = new SharedArrayBuffer(4)) {
    this.memory = memory;
    this.slot = new Int32Array(memory);
  }

  replace(from, to) {
    return Atomics.compareExchange(this.slot, 0, from, to) === from;
  }

  // For the main thread. It spins while the phase is HELD, so that the termination hits this cell and no later code.
  set(to) {
    while (![Phase.IDLE, Phase.RUNNING, Phase.WAITING].some((from) => this.replace(from, to)));
  }
}

// For the main thread, so that the first cell need not wait for the reader thread to start. The daemon sends nothing
// more until the cell has begun, so this never reads past the end of the line.
function readFirstRequest() {
  const chunks = [];
  while (chunks.at(-1)?.at(-1) !== '\n'.charCodeAt(0)) {
    const chunk = Buffer.alloc(65536);
    const size = fs.readSync(REQUESTS_FD, chunk);
    if (size === 0) process.exit(1);
    chunks.push(chunk.subarray(0, size));
  }
  return JSON.parse(Buffer.concat(chunks));
}

// Unwinds the main thread's stack to its event loop. Variables keep their values.
async function endRunningCode() {
  const session = new inspector.Session();
  session.connectToMainThread();
  await new Promise((resolve) => session.post('Runtime.terminateExecution', resolve));
  session.disconnect();
}

async function passOnRequests(phase) {
  let interrupts = 0;
  for await (const line of readline.createInterface(new net.Socket({ fd: REQUESTS_FD, writable: false }))) {
    let request;
    try {
      request = JSON.parse(line);
    } catch {
      continue; // A daemon died while it was sending this request.
    }
    interrupts = request.interrupt ? interrupts + 1 : 0;
    // While the cell waits, the running code may be an earlier cell's timer. Such code is terminated only when the
    // daemon has had to repeat its interrupt, which shows that the event loop is stuck.
    const isHeld = (interrupts > 0 && phase.replace(Phase.RUNNING, Phase.HELD))
      || (interrupts > 1 && phase.replace(Phase.WAITING, Phase.HELD));
    if (isHeld) {
      await endRunningCode();
      phase.replace(Phase.HELD, Phase.WAITING);
    }
    parentPort.postMessage(request);
  }
}

if (isMainThread) module.exports = { Phase, readFirstRequest };
else passOnRequests(new Phase(workerData));
