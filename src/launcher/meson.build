sources += files('main.c')
