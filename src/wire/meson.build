client_sources += files('protocol.c', 'record.c', 'text.c')
sources += files('glob.c', 'guest.c', 'json_check.c', 'link.c', 'spool.c')
