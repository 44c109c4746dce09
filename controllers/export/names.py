"""Which names an export may have. It makes NAME.h, the type NAME_t, and the macro NAME_H."""

import re

HEADERS = """
    aio alloca assert complex cpio ctype dirent dlfcn endian errno fcntl features fenv float fmtmsg
    fnmatch ftw glob grp iconv inttypes io iso646 langinfo libgen libintl limits locale malloc math
    memory monetary mqueue ndbm netdb newlib nl_types poll process pthread pwd regex sched search
    semaphore setjmp signal spawn stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint
    stdio stdlib stdnoreturn string strings syslog tar termios tgmath threads time uchar ulimit
    unistd utime utmpx wchar wctype windows wordexp
"""
"""Of ISO C, POSIX and the common libraries. Ours could hide one, whatever its letter case."""
TYPES = """
    blkcnt blksize caddr cc clock clockid cnd comparison_fn constraint_handler cpu_set daddr dev
    div double errno error fd fenv fexcept femode float fpos fsblkcnt fsfilcnt fsid gid glob greg
    gregset fpregset iconv id idtype imaxdiv in_addr in_port ino key ldiv lldiv locale loff
    max_align mbstate mcontext mode mqd msglen msgqnum mtx nfds nlink nullptr off pid ptrdiff quad
    regex register regmatch regoff rlim rsize sa_family sem shmatt sig sig_atomic sigevent
    sighandler siginfo sigset sigval size socklen speed ssize stack suseconds tcflag thrd
    thrd_start time timer tss tss_dtor u_quad ucontext uid useconds wchar wctrans wctype wint
    wordexp
"""
"""Each of those libraries' NAME_t, but for the families below."""
TYPE_FAMILIES = re.compile(
    r"u?_?int(_least|_fast)?(\d+|max|ptr)|char\d+|(pthread|posix|cookie)(_\w+)?"
    r"|(blkcnt|fpos|fsblkcnt|fsfilcnt|ino|off|rlim)64"
)


def require_c_name(name: str) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,59}", name)):
        raise ValueError(
            f"{name!r} cannot be a name in C. Use up to 60 ASCII letters, digits and underscores, "
            "with a letter first."
        )
    is_type = name in TYPES.split() or TYPE_FAMILIES.fullmatch(name)
    if is_type or name.lower() in HEADERS.split():
        taken = f"{name}_t" if is_type else f"{name.lower()}.h"
        raise ValueError(
            f"{name!r} would clash with {taken} of the C library. Choose another name, such as "
            f"'loop_{name}'."
        )
