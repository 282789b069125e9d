/* A plug-in that is loaded by RTLD_DEEPBIND, as PHP's extensions are, binds to libc's functions ahead of ours. loader.c
 * has this module point the plug-in's references at our wrappers, where any other library's lead. */
#pragma once

#include <stdbool.h>

/* For a handle that dlopen has just given: rebinds its object and those that it needs. False if a reference may still
 * lead round us. Clears dlerror. */
bool rebind_plugin(void *handle);
