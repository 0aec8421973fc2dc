import json

from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views import View

from shops.models import Shop


class Banner(View):
    def get(self, request: HttpRequest, shop_id: int) -> HttpResponse:
        banner = Shop(pk=shop_id).settings.banner
        if banner is None:
            raise Http404
        return JsonResponse({"banner": banner})

    @transaction.atomic
    def put(self, request: HttpRequest, shop_id: int) -> HttpResponse:
        shop, _ = Shop.objects.get_or_create(pk=shop_id)
        shop.settings.banner = json.loads(request.body)["banner"]
        return HttpResponse(status=204)


urlpatterns = [
    path("health", lambda request: HttpResponse()),
    path("shops/<int:shop_id>/banner", Banner.as_view()),
]
