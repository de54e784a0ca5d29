/*
 * Works out which files the dynamic loader would give a program, by the rules of glibc or of musl.
 * Nothing is run: `ldd` would run the program's own choice of loader.
 */
#pragma once

#include "base/arena.h"
#include "elf/object.h"

struct load_environment {
    int root;                 /* the directory to take for the root, or -1 for ours */
    const char *preload;      /* LD_PRELOAD, or NULL */
    const char *library_path; /* LD_LIBRARY_PATH, or NULL */
};

struct loaded_file {
    const char *name; /* as in DT_NEEDED */
    struct object *object;
    size_t parent; /* the index of the file that needs it */
};

struct load_list {
    struct load_environment environment;
    VECTOR(struct loaded_file) files; /* the program first; a library that is missing is left out */
    bool is_musl;
    struct arena strings;
};

/* `program` is a path inside the root. If that is NULL or no ELF file, the list is empty. */
struct error *load_list_init(struct load_list *list, struct load_environment environment,
                             const char *program);
void load_list_deinit(struct load_list *list);

/* Opens what the program would get from dlopen() for `stem`, with any version after it. NULL if nothing. */
struct object *load_list_search(const struct load_list *list, const char *stem);

/* Returns the file's DT_SONAME, or "". */
const char *object_soname(const struct object *object);
