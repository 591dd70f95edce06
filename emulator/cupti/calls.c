#include "emulator/cupti/calls.h"

#include <stdio.h>

static atomic_bool subscribed;

CUptiResult cupti_lacks(const char *name)
{
    emulator_lacks(name);
    return CUPTI_ERROR_NOT_SUPPORTED;
}

CUptiResult emulate_cuptiGetVersion(uint32_t *version)
{
    if (!version)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult emulate_cuptiGetResultString(CUptiResult result, const char **text)
{
    if (!text)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *text = constant_name(status_names, result);
    return *text ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult emulate_cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                                   void *userdata)
{
    const struct profile *profile = emulator_profile();
    if (!subscriber)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (!profile->count)
        return CUPTI_ERROR_UNKNOWN;
    if (!emulator_driver_serves(BUILT_FOR_CUDA_MAJOR))
        return CUPTI_ERROR_NOT_INITIALIZED;
    if (profile->cupti_taken || atomic_exchange(&subscribed, true))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    struct subscription *subscription = emulator_subscription();
    subscription->userdata = userdata;
    subscription->callback = callback;
    *subscriber = (CUpti_SubscriberHandle)subscription;
    return CUPTI_SUCCESS;
}

CUptiResult emulate_cuptiSubscribe_v2(CUpti_SubscriberHandle *subscriber,
                                      CUpti_CallbackFunc callback, void *userdata,
                                      CUpti_SubscriberParams *parameters)
{
    CUptiResult result = emulate_cuptiSubscribe(subscriber, callback, userdata);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED && parameters &&
        parameters->structSize >= CUpti_SubscriberParams_STRUCT_SIZE &&
        parameters->oldSubscriberName)
        snprintf(parameters->oldSubscriberName, parameters->oldSubscriberSize, "%s",
                 emulator_profile()->cupti_taken ? "an emulated profiler" : "another subscriber");
    return result;
}

static CUptiResult check(CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                         CUpti_CallbackId id)
{
    bool valid = subscribed && subscriber == (CUpti_SubscriberHandle)emulator_subscription() &&
                 domain && (unsigned)domain < CUPTI_CB_DOMAIN_SIZE && id < CALLBACK_ID_LIMIT;
    return valid ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult emulate_cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                        CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    TRY(check(subscriber, domain, id));
    emulator_subscription()->enabled[domain][id] = enable != 0;
    return CUPTI_SUCCESS;
}

CUptiResult emulate_cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                      CUpti_CallbackDomain domain)
{
    for (CUpti_CallbackId id = 1; id < CALLBACK_ID_LIMIT; id++)
        TRY(emulate_cuptiEnableCallback(enable, subscriber, domain, id));
    return CUPTI_SUCCESS;
}

CUptiResult emulate_cuptiEnableAllDomains(uint32_t enable, CUpti_SubscriberHandle subscriber)
{
    for (int domain = CUPTI_CB_DOMAIN_DRIVER_API; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
        TRY(emulate_cuptiEnableDomain(enable, subscriber, domain));
    return CUPTI_SUCCESS;
}

CUptiResult emulate_cuptiGetCallbackState(uint32_t *enabled, CUpti_SubscriberHandle subscriber,
                                          CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (!enabled)
        return CUPTI_ERROR_INVALID_PARAMETER;
    TRY(check(subscriber, domain, id));
    *enabled = emulator_subscription()->enabled[domain][id];
    return CUPTI_SUCCESS;
}

CUptiResult emulate_cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    TRY(emulate_cuptiEnableAllDomains(false, subscriber));
    emulator_subscription()->callback = NULL;
    subscribed = false;
    return CUPTI_SUCCESS;
}

CUptiResult emulate_cuptiFinalize(void)
{
    return subscribed ? emulate_cuptiUnsubscribe((CUpti_SubscriberHandle)emulator_subscription())
                      : CUPTI_SUCCESS;
}

CUptiResult emulate_cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id,
                                         const char **name)
{
    bool is_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
    if (!name || (!is_driver && domain != CUPTI_CB_DOMAIN_RUNTIME_API))
        return CUPTI_ERROR_INVALID_PARAMETER;
    *name = constant_name(is_driver ? driver_callback_names : runtime_callback_names, (int)id);
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
