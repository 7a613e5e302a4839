/* Landlock repeats the mount table's rules, so that a fault in one is not enough. */
#pragma once

/* 0 if this kernel has no Landlock that can allow rename(), which came with version 2. */
int landlock_version(void);
/* Does nothing where landlock_version() is 0. */
int landlock_restrict(void);
/* The same, for a process that needs no file at all. */
int landlock_forbid_files(void);
