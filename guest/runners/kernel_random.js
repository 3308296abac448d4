// Gives a fork of the sandbox its own random numbers. An addon reseeds OpenSSL. V8's generator cannot be reseeded, nor
// can the bytes that Node has drawn ahead be dropped, so after `reseed` the functions that use those go round them.
'use strict';

const crypto = require('crypto');
const path = require('path');

let isFork = false;
let unused = Buffer.alloc(0);

function take(count) {
  if (unused.length < count) unused = crypto.randomBytes(4096);
  const taken = unused.subarray(0, count);
  unused = unused.subarray(count);
  return taken;
}

const fraction = () => Number(take(8).readBigUInt64LE() >> 11n) / 2 ** 53;

// Adding a new number leaves the result as evenly spread as Node's own.
function shifted(value, ...range) {
  const [least, end] = range[1] === undefined ? [0, range[0]] : range;
  return least + ((value - least + take(6).readUIntLE(0, 6)) % (end - least));
}

// The original still runs, to check the arguments. `redo` is given its result and the arguments, and makes a new one.
function wrap(owner, name, redo) {
  const original = owner?.[name];
  if (!original) return;
  owner[name] = function (...words) {
    if (!isFork) return original.apply(this, words);
    const done = typeof words.at(-1) === 'function' ? words.pop() : null;
    if (!done) return redo(original.apply(this, words), ...words);
    return original.call(this, ...words, (error, result) => done(error, error ? result : redo(result, ...words)));
  };
}

// Call it before any cell, which may keep a reference to one of the functions.
function prepare() {
  const { randomUUID } = crypto;
  const newUuid = () => randomUUID({ disableEntropyCache: true });
  wrap(crypto, 'randomInt', shifted);
  wrap(crypto, 'randomUUID', newUuid);
  wrap(crypto.webcrypto && Object.getPrototypeOf(crypto.webcrypto), 'randomUUID', newUuid);
}

function reseed() {
  try {
    process.dlopen({ exports: {} }, path.join(__dirname, 'reseed.node'));
  } catch {
    process.exit(1); // This Node loads no addons. The next cell gets a new interpreter, which repeats no other's keys.
  }
  isFork = true;
  unused = Buffer.alloc(0);
  Math.random = fraction;
}

module.exports = { prepare, reseed };
