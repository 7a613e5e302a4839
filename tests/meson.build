cmocka = dependency('cmocka')
foreach name : ['options', 'wire']
  test(name, executable('test_' + name, 'unit/test_' + name + '.c', dependencies: [core_dependency, cmocka]))
endforeach
test('rules', executable('test_rules', 'egress/test_rules.c', dependencies: [core_dependency, cmocka]))
