package view

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

const pageSize = 100

// newInformer lists in pages and trims each as it comes. Where the API server
// cannot stream a list, a stock informer decodes all of it before it trims
// anything, which for 5,000 Nodes takes 400 MB.
func newInformer(source toolscache.ListerWatcher, object runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	lw := toolscache.ToListerWatcherWithContext(source)
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := lw.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(item runtime.Object) error {
			_, err := trim(item)
			return err
		})
	})
	pages.PageSize = pageSize
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		// The informer asks for resource version 0, which turns paging off.
		// The latest version satisfies whatever it asked for.
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			list, _, err := pages.ListWithAlloc(ctx, metav1.ListOptions{})
			return list, err
		},
		WatchFuncWithContext: lw.WatchWithContext,
	}, object, resync, indexers)
}
