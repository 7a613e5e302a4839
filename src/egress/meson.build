# The option table checks `allow_hosts` with these.
client_sources += files('address.c', 'endpoint.c', 'rules.c')

sources += files(
  'connection.c',
  'dial.c',
  'doorway.c',
  'egress.c',
  'http_body.c',
  'http_request.c',
  'proxy.c',
  'proxy_main.c',
  'tls_hello.c',
)
