sources += files(
  'wasm.c',
)
