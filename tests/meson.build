# Every C file in unit/ and fuzz/ is built, so that none is forgotten.
listing = 'import glob, sys; print(*sorted(glob.glob(sys.argv[2] + "/*.c", root_dir=sys.argv[1])))'

foreach source : run_command(python, '-c', listing, meson.current_source_dir(), 'unit', check: true).stdout().split()
  name = fs.stem(source)
  more = name == 'test_library' ? library_source : []
  test(name, executable(name, source, more, dependencies: [core_dependency, dependency('cmocka')]))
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

shared_module('file_faults', 'faults/file_faults.c', c_args: ['-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS'])
executable('filter_probe', 'faults/filter_probe.c', dependencies: core_dependency)
executable('failing', 'faults/failing.c', dependencies: dependency('libseccomp'))
executable('restricted_host', 'faults/restricted_host.c', dependencies: dependency('libseccomp'))
shared_module('hijack', 'faults/hijack.c')
executable('example', '../examples/hello.c', library_source, dependencies: core_dependency)
executable('session_example', '../examples/session.c', library_source, dependencies: core_dependency)
executable('puppet', 'tiers/puppet.c', dependencies: core_dependency)
if host_machine.cpu_family() == 'x86_64'
  executable('landlock_cap', 'hosts/landlock_cap.c')
endif
