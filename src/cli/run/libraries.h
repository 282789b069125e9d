/* Tells the loader, through the environment, which of shunt's libraries to put into a program. */
#pragma once

/* Adds one after those that LD_PRELOAD names already, unless it is among them. */
int libraries_add(const char *name);
/* Takes out those that an outer `shunt run` added. */
int libraries_remove_all(void);
