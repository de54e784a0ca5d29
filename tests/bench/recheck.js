// Runs the TypeScript compiler without end, on the declarations of its own API and of the standard library.
'use strict';
const ts = require('typescript');

for (;;)
    ts.getPreEmitDiagnostics(ts.createProgram([require.resolve('typescript').replace(/js$/, 'd.ts')], { strict: true }));
