// Gives a fork of the sandbox its own random numbers. Node can reseed neither V8's generator nor OpenSSL's, so after
// `reseed` the functions that hand out their numbers take them from the kernel instead.
'use strict';

const crypto = require('crypto');
const fs = require('fs');

let source = null; // A descriptor of /dev/urandom, once the sandbox has been forked.
let unused = Buffer.alloc(0);

function fill(bytes) {
  for (let done = 0; done < bytes.length;) done += fs.readSync(source, bytes, done, bytes.length - done, null);
  return bytes;
}

function take(count) {
  if (unused.length < count) unused = fill(Buffer.alloc(4096));
  const taken = unused.subarray(0, count);
  unused = unused.subarray(count);
  return taken;
}

const fraction = () => Number(take(8).readBigUInt64LE() >> 11n) / 2 ** 53;

// `offset` and `count` are in elements, as randomFill takes them.
function refill(target, offset = 0, count = undefined) {
  const width = target.BYTES_PER_ELEMENT ?? 1;
  const bytes = Buffer.from(target.buffer ?? target, target.byteOffset, target.byteLength).subarray(offset * width);
  fill(count === undefined ? bytes : bytes.subarray(0, count * width));
  return target;
}

function newUuid() {
  const bytes = Buffer.from(take(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toString('hex').replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

// Adding a number from the kernel leaves the result as evenly spread as Node's own.
function shifted(value, ...range) {
  const [least, end] = range[1] === undefined ? [0, range[0]] : range;
  return least + ((value - least + take(6).readUIntLE(0, 6)) % (end - least));
}

// The original still runs, to check the arguments. `redo` is given its result and the arguments, and makes a new one.
function wrap(owner, name, redo) {
  const original = owner?.[name];
  if (!original) return;
  owner[name] = function (...words) {
    if (source === null) return original.apply(this, words);
    const done = typeof words.at(-1) === 'function' ? words.pop() : null;
    if (!done) return redo(original.apply(this, words), ...words);
    return original.call(this, ...words, (error, result) => done(error, error ? result : redo(result, ...words)));
  };
}

// Call it before any cell, which may keep a reference to one of the functions.
function prepare() {
  wrap(crypto, 'randomBytes', fill);
  wrap(crypto, 'randomFill', (target, same, ...range) => refill(target, ...range));
  wrap(crypto, 'randomFillSync', (target, same, ...range) => refill(target, ...range));
  wrap(crypto, 'randomInt', shifted);
  wrap(crypto, 'randomUUID', newUuid);
  const web = crypto.webcrypto && Object.getPrototypeOf(crypto.webcrypto);
  wrap(web, 'getRandomValues', (target) => refill(target));
  wrap(web, 'randomUUID', newUuid);
}

function reseed() {
  source ??= fs.openSync('/dev/urandom');
  unused = Buffer.alloc(0);
  Math.random = fraction;
}

module.exports = { prepare, reseed };
