/* API keys. Each belongs to one tenant, whose name stands for it in logs. */
#pragma once

#include "base/strings.h"
#include "launcher/main.h"

#define KEY_VARIABLE "HUTCH_API_KEY"
#define KEYS_MAX LAUNCHER_TENANTS_MAX
#define KEY_MAX_BYTES 256

/* Zero-initialised, it is empty. */
struct keys {
    struct strings names, secrets;
};

/* No error quotes a key. */
int keys_add(struct keys *keys, const char *name, const char *secret, struct error *err);
/* Reads lines of `KEY` or `NAME KEY`; `#` starts a comment. Overwrites `text`, which ends with a NUL. */
int keys_parse(struct keys *keys, char *text, size_t size, struct error *err);
int keys_load(struct keys *keys, const char *path, struct error *err);
/* Compares in constant time. */
bool keys_equal(const char *secret, const char *guess, size_t size);
/* The index of the key, or -1. It compares in constant time. */
int keys_find(const struct keys *keys, const char *guess, size_t size);
void keys_free(struct keys *keys);
