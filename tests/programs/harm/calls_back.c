/* A library whose constructor calls the program, which then runs with the loader's lock held. */
void while_loading(void);

__attribute__((constructor)) static void call_back(void) { while_loading(); }
