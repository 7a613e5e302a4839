# Every C file in unit/ and fuzz/ is built, so that none is forgotten.
listing = 'import glob, sys; print(*sorted(glob.glob(sys.argv[2] + "/*.c", root_dir=sys.argv[1])))'

foreach source : run_command(python, '-c', listing, meson.current_source_dir(), 'unit', check: true).stdout().split()
  name = fs.stem(source)
  test(name, executable(name, source, dependencies: [core_dependency, dependency('cmocka')]))
endforeach

# Without libFuzzer they are only compiled, for the warnings and for clang-tidy.
foreach source : run_command(python, '-c', listing, meson.current_source_dir(), 'fuzz', check: true).stdout().split()
  build_target(
    'fuzz_' + fs.stem(source),
    source,
    target_type: get_option('fuzz') ? 'executable' : 'static_library',
    dependencies: core_dependency,
    link_args: get_option('fuzz') ? ['-fsanitize=fuzzer'] : [],
  )
endforeach

executable('failing', 'faults/failing.c', dependencies: dependency('libseccomp'))
executable('example', '../examples/hello.c', library_source, dependencies: core_dependency)
executable('puppet', 'tiers/puppet.c', dependencies: core_dependency)
