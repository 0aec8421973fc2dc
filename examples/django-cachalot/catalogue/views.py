from django.contrib.auth.mixins import LoginRequiredMixin
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views import View

from catalogue.models import Product


class ProductView(LoginRequiredMixin, View):
    raise_exception = True

    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        return JsonResponse({"description": get_object_or_404(Product, pk=pk).description})

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        fields = {"description": request.POST["description"]}
        Product.objects.update_or_create(pk=pk, defaults=fields)
        return HttpResponse(status=204)


urlpatterns = [
    path("login", LoginView.as_view()),
    path("products/<int:pk>", ProductView.as_view()),
]
