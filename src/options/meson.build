client_sources += files('options.c', 'quantity.c', 'table.c')
