lib_sources += files('home.c', 'protect.c', 'survey.c')
