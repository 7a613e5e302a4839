/*
 * Build tool: writes the BPF programs of confine/seccomp.h as C. Usage: generate ARCHITECTURE > programs.c
 *
 * libseccomp gives a filter one default action and cannot say "these arguments, else that errno" beside an
 * allow-list. So each check is compiled alone, and the pieces are chained: where one would allow, it jumps
 * to the next.
 */
#include "confine/filter/rules.h"

#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    NAME_BYTES = 64,
    CALL_NUMBERS = 512
};

struct program {
    uint32_t architecture;
    bool notify;
    struct sock_filter code[BPF_MAXINSNS];
    size_t count;
};

static void must(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
}

/* The next name in `*names` that the architecture has. */
static bool next_call(const struct program *program, const char **names, char name[NAME_BYTES])
{
    for (int used; sscanf(*names, "%63s%n", name, &used) == 1;) {
        int number = seccomp_syscall_resolve_name_arch(program->architecture, name);
        *names += used;
        if (number == __NR_SCMP_ERROR)
            errx(1, "libseccomp does not know %s; version 2.5.3 or later is needed", name);
        if (number >= 0)
            return true;
    }
    return false;
}

static uint32_t refuse(const struct program *program, int error)
{
    return error == ASK_SUPERVISOR || (program->notify && error) ? SCMP_ACT_NOTIFY
                                                                 : SCMP_ACT_ERRNO((uint32_t)error);
}

static scmp_filter_ctx begin(const struct program *program, uint32_t fallback)
{
    scmp_filter_ctx filter = seccomp_init(fallback);
    must(filter ? 0 : -EINVAL, "seccomp_init");
    must(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), "removing the native architecture");
    must(seccomp_arch_add(filter, program->architecture), "adding the architecture");
    must(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), "refusing other ABIs");
    return filter;
}

static void append(struct program *program, scmp_filter_ctx filter)
{
    FILE *file = tmpfile();
    must(file ? seccomp_export_bpf(filter, fileno(file)) : -errno, "exporting BPF");
    size_t room = (BPF_MAXINSNS - program->count) * sizeof(struct sock_filter);
    ssize_t size = pread(fileno(file), program->code + program->count, room, 0);
    must(size > 0 && (size_t)size + 64 < room ? 0 : -E2BIG, "reading BPF");
    program->count += (size_t)size / sizeof(struct sock_filter);
    (void)fclose(file);
    seccomp_release(filter);
}

static void add_calls(const struct program *program, scmp_filter_ctx filter, const char *names,
                      uint32_t action)
{
    for (char name[NAME_BYTES]; next_call(program, &names, name);)
        must(seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(name), 0), name);
}

static void add_lists(struct program *program, const char *const *allowed)
{
    scmp_filter_ctx filter = begin(program, refuse(program, ENOSYS));
    must(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), "asking for a binary tree");
    for (const char *const *names = allowed; *names; names++)
        add_calls(program, filter, *names, SCMP_ACT_ALLOW);
    if (program->notify) /* libc tries this for every thread, and falls back: it explains nothing */
        add_calls(program, filter, "clone3", SCMP_ACT_ERRNO(ENOSYS));
    for (const char *const *names = forbidden_calls; *names && allowed == allowed_calls && !program->notify;
         names++)
        add_calls(program, filter, *names, SCMP_ACT_ERRNO(EPERM));
    append(program, filter);
}

static void add_cases(struct program *program, const struct check *check, const char *name)
{
    uint32_t refusal = refuse(program, check->refusal);
    scmp_filter_ctx filter = begin(program, check->effect == REFUSE ? SCMP_ACT_ALLOW : refusal);
    for (size_t i = 0; i < CHECK_MAX_CASES && check->cases[i][0].op; i++) {
        unsigned count = check->cases[i][2].op ? 3 : check->cases[i][1].op ? 2 : 1;
        must(seccomp_rule_add_array(filter, check->effect == REFUSE ? refusal : SCMP_ACT_ALLOW,
                                    seccomp_syscall_resolve_name(name), count, check->cases[i]),
             name);
    }
    append(program, filter);
}

/* Where the piece that begins at `start` would allow, it goes on to the next. */
static void chain(struct program *program, size_t start)
{
    for (size_t i = start; i < program->count; i++)
        if (program->code[i].code == (BPF_RET | BPF_K) && program->code[i].k == SECCOMP_RET_ALLOW)
            program->code[i] =
                (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(program->count - i - 1));
}

static void add_check_of(struct program *program, const struct check *check, const char *name)
{
    uint32_t number = (uint32_t)seccomp_syscall_resolve_name_arch(program->architecture, name);
    const struct sock_filter only_this_call[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    size_t start = program->count;
    memcpy(program->code + start, only_this_call, sizeof only_this_call);
    program->count += sizeof only_this_call / sizeof only_this_call[0];
    add_cases(program, check, name);
    chain(program, start);
}

/* Calls that are refused whatever their arguments make one short piece, which is quicker to load. */
static void add_check(struct program *program, const struct check *check)
{
    size_t start = program->count;
    char name[NAME_BYTES];
    if (check->effect == ALLOW_ONLY && !check->cases[0][0].op) {
        scmp_filter_ctx filter = begin(program, SCMP_ACT_ALLOW);
        add_calls(program, filter, check->calls, refuse(program, check->refusal));
        append(program, filter);
        chain(program, start);
        return;
    }
    for (const char *names = check->calls; next_call(program, &names, name);)
        add_check_of(program, check, name);
}

/* A forked guest inherits the allow-list, and the checks of SCOPE_ALL, from its template. */
static struct filter_rules guest_rules(unsigned scopes)
{
    return (struct filter_rules){ scopes & SCOPE_ALL ? allowed_calls : NULL, scopes, NULL };
}

static void print_program(uint32_t architecture, const char *label, struct filter_rules rules, bool notify)
{
    struct program program = { .architecture = architecture, .notify = notify };
    for (const struct check *check = checks; check->calls; check++)
        if (check->scope & rules.guest_scopes)
            add_check(&program, check);
    for (const struct check *check = rules.own_checks; check && check->calls; check++)
        add_check(&program, check);
    if (rules.calls)
        add_lists(&program, rules.calls);
    else
        program.code[program.count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    printf("    [%s] = { %zu, (struct sock_filter *)(const struct sock_filter[]){\n", label, program.count);
    for (const struct sock_filter *op = program.code; op < program.code + program.count; op++)
        printf("        { %u, %u, %u, %uu },\n", op->code, op->jt, op->jf, op->k);
    printf("    } },\n");
}

static bool names_have(const struct program *program, const char *names, const char *wanted)
{
    for (char name[NAME_BYTES]; next_call(program, &names, name);)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

static int refusal_of(const struct program *program, const char *name)
{
    for (const struct check *check = checks; check->calls; check++)
        if (names_have(program, check->calls, name))
            return check->refusal;
    for (const char *const *names = forbidden_calls; *names; names++)
        if (names_have(program, *names, name))
            return EPERM;
    return ENOSYS;
}

static void print_calls(uint32_t architecture)
{
    const struct program program = { .architecture = architecture };
    printf("const struct seccomp_call seccomp_calls[SECCOMP_CALL_COUNT] = {\n");
    for (int number = 0; number < CALL_NUMBERS; number++) {
        char *name = seccomp_syscall_resolve_num_arch(architecture, number);
        printf("    { \"%s\", %d },\n", name ? name : "", name ? refusal_of(&program, name) : ENOSYS);
        free(name);
    }
    printf("};\n");
}

int main(int argc, char **argv)
{
    uint32_t architecture = argc == 2 ? seccomp_arch_resolve_name(argv[1]) : 0;
    if (architecture != SCMP_ARCH_X86_64 && architecture != SCMP_ARCH_AARCH64)
        errx(1, "usage: generate x86_64|aarch64");
    /* The kernel that builds this says nothing about the one that will run it. */
    must(seccomp_api_set(5), "seccomp_api_set");
    printf("#include \"confine/seccomp.h\"\n\nconst struct sock_fprog seccomp_programs[FILTER_COUNT] = {\n");
    print_program(architecture, "FILTER_TEMPLATE", guest_rules(SCOPE_ALL), false);
    print_program(architecture, "FILTER_FORKED", guest_rules(SCOPE_GUEST), false);
    print_program(architecture, "FILTER_FORKED_SAMPLED", guest_rules(SCOPE_GUEST | SCOPE_SAMPLED), false);
    print_program(architecture, "FILTER_FRESH", guest_rules(SCOPE_ALL | SCOPE_GUEST), false);
    print_program(architecture, "FILTER_FRESH_SAMPLED", guest_rules(SCOPE_ALL | SCOPE_GUEST | SCOPE_SAMPLED),
                  false);
    print_program(architecture, "FILTER_EXPLAIN", guest_rules(SCOPE_ALL | SCOPE_GUEST), true);
    print_program(architecture, "FILTER_EXPLAIN_SAMPLED",
                  guest_rules(SCOPE_ALL | SCOPE_GUEST | SCOPE_SAMPLED), true);
    print_program(architecture, "FILTER_SUPERVISOR", supervisor_rules, false);
    print_program(architecture, "FILTER_SERVER", server_rules, false);
    print_program(architecture, "FILTER_PROXY", proxy_rules, false);
    print_program(architecture, "FILTER_INIT", init_rules, false);
    print_program(architecture, "FILTER_SAMPLER", sampler_rules, false);
    print_program(architecture, "FILTER_MONITOR", monitor_rules, false);
    print_program(architecture, "FILTER_FIRECRACKER", firecracker_rules, false);
    print_program(architecture, "FILTER_JAILER", jailer_rules, false);
    print_program(architecture, "FILTER_VSOCK", vsock_rules, false);
    print_program(architecture, "FILTER_GVISOR", gvisor_rules, false);
    print_program(architecture, "FILTER_BROKER", broker_rules, false);
    print_program(architecture, "FILTER_LANDLOCK", landlock_rules, false);
    print_program(architecture, "FILTER_LANDLOCK_GUEST", landlock_guest_rules, false);
    print_program(architecture, "FILTER_LANDLOCK_GUEST_SAMPLED", landlock_guest_sampled_rules, false);
    printf("};\n\n");
    print_calls(architecture);
    return fflush(stdout) == 0 ? 0 : 1;
}
