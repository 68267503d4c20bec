/* Runs its own command line with the console as standard handles, which Windows does by itself for
 * a program on a pseudoconsole. See shim.c. */
#include <windows.h>

static HANDLE open_console(LPCWSTR name) {
    SECURITY_ATTRIBUTES inheritable = {.nLength = sizeof inheritable, .bInheritHandle = TRUE};
    DWORD shared = FILE_SHARE_READ | FILE_SHARE_WRITE;
    return CreateFileW(name, GENERIC_READ | GENERIC_WRITE, shared, &inheritable, OPEN_EXISTING, 0, NULL);
}

static BOOL WINAPI leave_to_program(DWORD event) {
    return event == CTRL_C_EVENT;
}

int main(void) {
    HANDLE output = open_console(L"CONOUT$");
    STARTUPINFOW startup = {
        .cb = sizeof startup,
        .dwFlags = STARTF_USESTDHANDLES,
        .hStdInput = open_console(L"CONIN$"),
        .hStdOutput = output,
        .hStdError = output,
    };
    PROCESS_INFORMATION program;
    DWORD code = 1;
    SetConsoleCtrlHandler(leave_to_program, TRUE);
    if (CreateProcessW(NULL, GetCommandLineW(), NULL, NULL, TRUE, 0, NULL, NULL, &startup, &program)) {
        WaitForSingleObject(program.hProcess, INFINITE);
        GetExitCodeProcess(program.hProcess, &code);
    }
    return (int)code;
}
