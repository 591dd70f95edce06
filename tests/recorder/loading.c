/*
 * Reaches cuDNN without linking it. Built with -DPLUGIN, it is a library that does link it.
 * Usage: loading dlsym|dlvsym|plugin|deepbind|default|runpath LIBRARY
 */
#include <cudnn.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

typedef cudnnStatus_t (*creator)(cudnnTensorDescriptor_t *);

#ifdef PLUGIN

cudnnStatus_t plugin_create(cudnnTensorDescriptor_t *tensor)
{
    return cudnnCreateTensorDescriptor(tensor);
}

#else

int main(int count, char **words)
{
    const char *name = "cudnnCreateTensorDescriptor";
    const char *mode = count == 3 ? words[1] : "default";
    if (strcmp(mode, "default") == 0) {
        void *found = dlsym(RTLD_DEFAULT, name);
        printf("found %d, error %d\n", found != NULL, dlerror() != NULL);
        return 0;
    }
    void *library =
        dlopen(words[2], RTLD_NOW | (strcmp(mode, "deepbind") == 0 ? RTLD_DEEPBIND : RTLD_LOCAL));
    if (!library || strcmp(mode, "runpath") == 0)
        return library ? 0 : 4;
    creator create = strcmp(mode, "dlvsym") == 0
                         ? dlvsym(library, name, "libcudnn.so.9")
                         : dlsym(library, strcmp(mode, "dlsym") == 0 ? name : "plugin_create");
    cudnnTensorDescriptor_t tensor;
    return create ? (int)create(&tensor) : 5;
}

#endif
