cli_sources += files('reply.c', 'revision.c', 'schema.c', 'server.c', 'tools.c')
