cli_sources += files('answers.c', 'background.c', 'reply.c', 'revision.c', 'schema.c', 'server.c', 'tools.c')
