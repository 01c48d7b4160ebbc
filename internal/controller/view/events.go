package view

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// follow gives each kind of object its handler. The checks that it returns pass once the
// handlers have seen all that was there at the start.
func follow(ctx context.Context, c cache.Cache, handlers map[client.Object]toolscache.ResourceEventHandler) ([]toolscache.InformerSynced, error) {
	var synced []toolscache.InformerSynced
	for object, handler := range handlers {
		informer, err := c.GetInformer(ctx, object, cache.BlockUntilSynced(false))
		if err != nil {
			return nil, fmt.Errorf("watching %T: %w", object, err)
		}
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return nil, err
		}
		synced = append(synced, registration.HasSynced)
	}
	return synced, nil
}

// onEvent adapts a function to an informer's untyped callbacks.
func onEvent[T client.Object](f func(object T, exists bool)) toolscache.ResourceEventHandler {
	call := func(item any, exists bool) {
		if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if object, ok := item.(T); ok {
			f(object, exists)
		}
	}
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { call(item, true) },
		UpdateFunc: func(_, item any) { call(item, true) },
		DeleteFunc: func(item any) { call(item, false) },
	}
}

// onChange calls f unless an update has left all as it was that trimming keeps.
func onChange(f func()) toolscache.ResourceEventHandler {
	withoutVersion := func(item any) client.Object {
		object := item.(client.Object).DeepCopyObject().(client.Object)
		object.SetResourceVersion("")
		return object
	}
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { f() },
		UpdateFunc: func(before, after any) {
			if !equality.Semantic.DeepEqual(withoutVersion(before), withoutVersion(after)) {
				f()
			}
		},
		DeleteFunc: func(any) { f() },
	}
}
