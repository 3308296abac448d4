// Turns a TypeScript cell into JavaScript for kernel.js, with esbuild or else with Node's own compiler. Neither checks
// types.
'use strict';

const { spawnSync } = require('child_process');
const Module = require('module');

// esbuild must keep an import that the cell does not use, since a later cell may. Its versions differ in the setting.
const TSCONFIG = { compilerOptions: { preserveValueImports: true, verbatimModuleSyntax: true } };
const INLINE_MAP = /\n\/\/# sourceMappingURL=data:application\/json;base64,(\S+)\s*$/;

// As they were at the start, so that a cell's variables do not hide esbuild.
const environment = { PATH: `${process.env.PATH}:${process.cwd()}/node_modules/.bin`, GOMAXPROCS: '1' };
const sourceMaps = new Map(); // By the cell's name.

function failure(name, message) {
  return Object.assign(new Error(message), { name, stack: `${name}: ${message}` });
}

// Returns null if there is no esbuild.
function compileWithEsbuild(code, name) {
  const options = ['--loader=ts', `--sourcefile=${name}`, `--target=node${process.versions.node}`, '--charset=utf8',
    '--sourcemap=inline', '--sources-content=false', '--log-level=error', `--tsconfig-raw=${JSON.stringify(TSCONFIG)}`];
  const { error, status, signal, stdout, stderr } = spawnSync('esbuild', options, {
    input: code, env: environment, encoding: 'utf8', maxBuffer: Infinity,
  });
  if (error?.code === 'ENOENT') return null;
  if (status === 0) return stdout;
  if (status === 1) throw failure('SyntaxError', stderr.replace(/^.*?\[ERROR\] /, '').trim());
  throw failure('Error', `esbuild failed: ${error?.message ?? signal ?? stderr}`);
}

function compileWithNode(code) {
  if (Module.stripTypeScriptTypes) return Module.stripTypeScriptTypes(code);
  throw failure('UsageError', 'TypeScript cells need esbuild or Node 22.13 or later, and this sandbox has neither. '
    + 'Install one, as with `npm install esbuild`');
}

function compile(code, name) {
  const compiled = compileWithEsbuild(code, name);
  if (compiled === null) return compileWithNode(code); // Node leaves everything at its line and column.
  const map = INLINE_MAP.exec(compiled);
  if (!map) return compiled;
  sourceMaps.set(name, new Module.SourceMap(JSON.parse(Buffer.from(map[1], 'base64'))));
  return compiled.slice(0, map.index);
}

// Replaces a stack's positions in compiled cells with those in the cells as they were written.
function withSourcePositions(stack) {
  return stack.replace(/\b(cell-\d+):(\d+):(\d+)/g, (position, name, line, column) => {
    const entry = sourceMaps.get(name)?.findEntry(line - 1, column - 1);
    return entry?.originalSource ? `${name}:${entry.originalLine + 1}:${entry.originalColumn + 1}` : position;
  });
}

module.exports = { compile, withSourcePositions };
