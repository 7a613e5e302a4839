#include "confine/capabilities.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int set_all(uint64_t held, uint64_t inheritable)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct halves[] = {
        { (uint32_t)held, (uint32_t)held, (uint32_t)inheritable },
        { (uint32_t)(held >> 32), (uint32_t)(held >> 32), (uint32_t)(inheritable >> 32) },
    };
    return (int)syscall(SYS_capset, &header, halves);
}

int capabilities_keep(uint64_t mask)
{
    return set_all(mask, 0);
}

int capabilities_pass_on(int capability)
{
    if (set_all(UINT64_C(1) << capability, UINT64_C(1) << capability) < 0)
        return -1;
    return prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0);
}

int capabilities_drop(void)
{
    /* The kernel may know more capabilities than our headers do; it says EINVAL past the last. */
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++)
        continue;
    return errno == EINVAL ? set_all(0, 0) : -1;
}

bool capabilities_has(uint64_t mask)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct halves[2];
    return syscall(SYS_capget, &header, halves) == 0 && (halves[0].effective & mask) == mask;
}
