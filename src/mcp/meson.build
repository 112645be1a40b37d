cli_sources += files('../cli/cmd_mcp.c', 'reply.c', 'revision.c', 'schema.c', 'server.c', 'tools.c')
