lib_sources += files('attach.c', 'description.c', 'peer.c', 'place.c', 'request.c')
cli_sources += files('relay.c')
