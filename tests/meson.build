cmocka = dependency('cmocka')
foreach name : ['options', 'wire']
  test(name, executable('test_' + name, 'unit/test_' + name + '.c', dependencies: [core_dependency, cmocka]))
endforeach
