package view

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// pageSize is small because a Node or a pod of Nova's takes tens of kilobytes until it is trimmed.
const pageSize = 25

// cacheOptions returns the options of a cache that trims each object as it arrives.
func (t trimmer) cacheOptions() cache.Options {
	return cache.Options{
		DefaultTransform: func(item any) (any, error) { return t.trim(item.(runtime.Object)), nil },
		NewInformer:      t.newInformer,
	}
}

// newInformer lists in pages and trims each as it comes. Where the API server
// cannot stream a list, a stock informer decodes all of it before it trims
// anything, which for 5,000 Nodes takes 400 MB.
func (t trimmer) newInformer(source toolscache.ListerWatcher, object runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	lw := toolscache.ToListerWatcherWithContext(source)
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := lw.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		return t.trimPage(page)
	})
	// If the pages expire, the informer starts over. The pager would ask for all in one.
	pages.PageSize, pages.FullListIfExpired = pageSize, false
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		// The informer asks for resource version 0, which turns paging off.
		// The latest version satisfies whatever it asked for.
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			list, _, err := pages.List(ctx, metav1.ListOptions{})
			return list, err
		},
		WatchFuncWithContext: lw.WatchWithContext,
	}, object, resync, indexers)
}

// trimPage returns a list that does not keep the page in memory.
func (t trimmer) trimPage(page runtime.Object) (runtime.Object, error) {
	position, err := meta.ListAccessor(page)
	if err != nil {
		return nil, err
	}
	trimmed := &internalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
	err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
		trimmed.Items = append(trimmed.Items, t.trim(item))
		return nil
	})
	return trimmed, err
}
