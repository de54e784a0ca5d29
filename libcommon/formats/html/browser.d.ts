/* What browsers have had since 2023, and TypeScript 4.8 does not declare. */
declare const DecompressionStream: new (format: "gzip") => TransformStream<Uint8Array, Uint8Array>;
