/* Fills three gaps in Wine 8 so that the unchanged Windows build runs under it. scripts/cross
 * installs this in its Wine prefix as both bcryptprimitives.dll and conpty.dll. */
#include <winsock2.h>
#include <ws2tcpip.h>
#include <windows.h>

#define EXPORTED __declspec(dllexport)
#define KERNEL32(type, name) ((type)(void (*)(void))GetProcAddress(GetModuleHandleW(L"kernel32"), name))

/* 1. Rust's standard library takes its randomness from a function that Wine lacks. */
BOOLEAN NTAPI SystemFunction036(PVOID buffer, ULONG length);

EXPORTED BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T length) {
    return length <= ULONG_MAX && SystemFunction036(buffer, (ULONG)length);
}

/* 2. quinn uses two socket options that Wine refuses. */
enum { RECEIVE_ECN = 50 };

static int WINAPI lenient_setsockopt(SOCKET handle, int level, int option, const char *value, int size) {
    BOOL about_ip = level == IPPROTO_IP || level == IPPROTO_IPV6;
    return about_ip && option == RECEIVE_ECN ? 0 : setsockopt(handle, level, option, value, size);
}

static int WINAPI lenient_getsockopt(SOCKET handle, int level, int option, char *value, int *size) {
    int failed = getsockopt(handle, level, option, value, size);
    if (failed && level == IPPROTO_IPV6 && option == IPV6_V6ONLY) {
        ZeroMemory(value, *size);
        value[0] = TRUE;
        return 0;
    }
    return failed;
}

/* 3. Wine's pseudoconsole takes no flags, and gives its program no standard handles. */
typedef HRESULT(WINAPI *Create)(COORD, HANDLE, HANDLE, DWORD, void **);
typedef HRESULT(WINAPI *Resize)(void *, COORD);
typedef void(WINAPI *Close)(void *);

EXPORTED HRESULT WINAPI CreatePseudoConsole(COORD size, HANDLE input, HANDLE output, DWORD flags, void **console) {
    (void)flags;
    return KERNEL32(Create, "CreatePseudoConsole")(size, input, output, 0, console);
}

EXPORTED HRESULT WINAPI ResizePseudoConsole(void *console, COORD size) {
    return KERNEL32(Resize, "ResizePseudoConsole")(console, size);
}

EXPORTED void WINAPI ClosePseudoConsole(void *console) {
    KERNEL32(Close, "ClosePseudoConsole")(console);
}

static BOOL WINAPI start_through_console(LPCWSTR program, LPWSTR line, LPSECURITY_ATTRIBUTES process,
                                         LPSECURITY_ATTRIBUTES thread, BOOL inherit, DWORD flags, LPVOID environment,
                                         LPCWSTR directory, LPSTARTUPINFOW startup, LPPROCESS_INFORMATION started) {
    BOOL on_pseudoconsole = (flags & EXTENDED_STARTUPINFO_PRESENT) && startup->hStdInput == INVALID_HANDLE_VALUE;
    if (on_pseudoconsole) {
        program = L"C:\\windows\\system32\\with-console.exe";
    }
    return CreateProcessW(program, line, process, thread, inherit, flags, environment, directory, startup, started);
}

/* Points the program's imports of one function at a replacement. */
static void replace_import(LPCWSTR library, LPCSTR name, ULONG_PTR replacement) {
    ULONG_PTR original = (ULONG_PTR)GetProcAddress(GetModuleHandleW(library), name);
    BYTE *image = (BYTE *)GetModuleHandleW(NULL);
    const IMAGE_NT_HEADERS *headers = (void *)(image + ((IMAGE_DOS_HEADER *)image)->e_lfanew);
    IMAGE_DATA_DIRECTORY table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IAT];
    ULONG_PTR *entries = (ULONG_PTR *)(image + table.VirtualAddress);
    DWORD protection;
    VirtualProtect(entries, table.Size, PAGE_EXECUTE_READWRITE, &protection);
    for (size_t index = 0; original && index < table.Size / sizeof *entries; index++) {
        if (entries[index] == original) {
            entries[index] = replacement;
        }
    }
    VirtualProtect(entries, table.Size, protection, &protection);
}

BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, LPVOID reserved) {
    (void)library;
    (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) {
        replace_import(L"ws2_32", "setsockopt", (ULONG_PTR)lenient_setsockopt);
        replace_import(L"ws2_32", "getsockopt", (ULONG_PTR)lenient_getsockopt);
        replace_import(L"kernel32", "CreateProcessW", (ULONG_PTR)start_through_console);
    }
    return TRUE;
}
