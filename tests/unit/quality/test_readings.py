"""How the default checks read a number, a date or a name that the document leaves open or only implies."""

import pytest

from support.checking import check, doubts

BOTH_SIDES = "Fenwick Ltd, Leeds LS1 4AP\nFor Orion Inc, Reno, NV 89501\nDate: 05/06/2027\nTotal $80.00"

# A field, a text, the true values, and the wrong ones.
CASES = [
    ("total", "Parts $2,300.00\nTotal $2,450", [2450], [2.45]),
    ("price", "8.250 gal at $3.119\nTotal $25.73", [3.119, 8.25], [3119, 8250]),
    ("total", "Porto 45,00\nSumme 2.450", [2450], [2.45]),
    ("total", "Am 31.12. um 10.30 Uhr\nSumme 2.450", [2450], []),
    ("total", "Gewicht 1,5 kg, Rate $45.00\nSumme 2.450", [2450], []),
    ("total", "Rope 40 m, bolt 8mm", [40, 8], [40e6, 8e6]),
    ("total", "Raised $40 m, then £8mm and 3 m EUR", [40e6, 8e6, 3e6], []),
    ("price", "Lamp 3 120.00 360.00", [120], [3120]),
    ("total", "TTC 1 200,00 200,00", [1200], []),
    ("fee", "The fee is two hundred dollars ($200.00)", [200], [-200]),
    ("fee", "The fee ($200.00) is due in May", [200], []),
    ("fee", "Fee ($200.00)\nTax ($200.00) USD", [-200], [200]),
    ("fee", "A fee of twelve thousand three hundred and forty-five dollars", [12345], [12, 12000, 45]),
    ("fee", "From one hundred and two hundred to two thousand and fifty", [100, 200, 2050], [102]),
    ("rate", "Interest is 2¼% a month", [2.25, 0.0225], [2.5]),
    ("tax", "Sales tax: exempt", [0], []),
    ("shipping", "Free shipping", [0], []),
    ("tax", "Tax 4.00\nShipping FREE", [4], [0]),
    ("closing_balance", "Closing balance £310.20 CR", [310.2], []),
    ("balance", "Your bill\nBalance £310.20 CR", [-310.2], [310.2]),
    ("total", "Total £310.20 CR", [-310.2], [310.2]),
    ("total", "CREDIT NOTE 7\nTotal 60.00", [60, -60], []),
    ("total", "Invoice 7\nReturns earn a credit note\nTotal 60.00", [60], [-60]),
    ("end", "Period: April 3 - 28, 2027", ["2027-04-03", "2027-04-28"], ["2027-04-27", "2027-04-01"]),
    ("start", "Feb 2020 to 09/2021", ["2020-02-01", "2020-02-29", "2021-09-01"], ["2020-02-02", "2021-02-01"]),
    ("start", "12 February 2020, 14.09.2021", ["2020-02-12"], ["2020-02-01", "2021-09-01"]),
    ("end", "until the twenty-first day of June, 2029", ["2029-06-21"], ["2029-06-01"]),
    ("date", BOTH_SIDES, ["2027-06-05", "2027-05-06"], []),
    ("vendor", "Marsh & Reed Corp.", ["Marsh and Reed Corp", "Marsh & Reed Corporation"], ["Marsh & Reed Inc"]),
    ("vendor", "Marsh and Reed Limited", ["Marsh & Reed Ltd"], []),
    ("number", "Invoice RE 2027 0315", ["RE 2027 0315"], ["0315"]),
    ("number", "12 MAR 2027 0315", ["0315"], []),
    ("page_count", "A report", [3, "3", 240], []),
    ("sentiment_score", "A report", [-0.4], []),
    ("years_of_experience", "Since 2015", [11], []),
    ("credit_score", "Credit score 712", [712], [721]),
]


@pytest.mark.parametrize(("field", "text", "true", "wrong"), CASES)
def test_true_readings_pass_and_wrong_ones_are_doubted(field, text, true, wrong):
    assert [value for value in (*true, *wrong) if doubts({field: value}, text)] == wrong


def test_a_hint_may_ask_for_a_minus_unless_the_field_is_verified():
    hints = (("total", "Negative for refunds"),)
    assert doubts({"total": -60}, "Total 60.00", hints=hints) == []
    assert doubts({"total": -60}, "Total 60.00", hints=hints, verify=("total",)) != []


def test_a_score_has_evidence_only_under_its_label_and_can_be_verified():
    assert check({"rating": 4}, "Room 4").evidence == {}
    assert check({"rating": 4}, "Room 4\nRating: 4").evidence["rating"]["quote"] == "Rating: 4"
    assert doubts({"rating": 4}, "Rating: 4.0", verify=("rating",)) == []
    assert doubts({"rating": 5}, "Rating: 4.0", verify=("rating",)) != []


def test_a_fraction_is_cited_to_itself():
    assert check({"interest": 2.5}, "Cap $2.5M\nInterest 2½%").evidence["interest"]["quote"] == "Interest 2½%"


def test_a_part_may_lack_the_year_of_its_dates():
    assert doubts({"date": "2027-01-05"}, "Jan 5 Coffee 3.50", is_part=True) == []
    assert doubts({"date": "2027-01-05"}, "Jan 5 Coffee 3.50") != []


@pytest.mark.parametrize("label", ["Subtotal", "Sub-total", "Sub Total"])
def test_a_quoted_total_is_not_the_end_of_a_subtotal(label):
    document = f"{label} $40.00\nTax $3.00\nTotal $43.00"
    assert doubts({"total": 40}, document, {"total": "Total $40.00"}) != []
    assert doubts({"net": 40}, document, {"net": "Subtotal: $40.00"}) == []
