"""What Python's own kinds of result come back as, once they have been screened."""

import dataclasses
import datetime
import io
from typing import Any

import lockgate
import pydantic
from contract import CARD, SCREENING_TOOLS, Contract


@dataclasses.dataclass
class Payment:
    cvv: int | None
    day: datetime.date


class Stored(pydantic.BaseModel):
    cvv: int


class Shapes(Contract):
    def screened(self, result: object) -> Any:
        self.create_run(bundle="screening", tools=SCREENING_TOOLS)
        return lockgate.Run(self.proxy.url, self.run_id, self.token).wrap("find_card", lambda: result)()

    def test_a_passed_result_is_the_object_itself(self) -> None:
        for result in [{"items": (1, 2)}, Payment(None, datetime.date.min), None]:
            self.assertIs(self.screened(result), result)

    def test_a_redacted_result_keeps_its_shape(self) -> None:
        shown = self.screened({"payments": [Payment(123, datetime.date.min), Stored(cvv=456)], "rate": float("nan")})
        self.assertEqual([payment["cvv"][:9] for payment in shown["payments"]], ["[redacted"] * 2)
        self.assertEqual(shown["payments"][0]["day"], "0001-01-01")

    def test_an_object_whose_content_the_gate_did_not_see_is_not_returned(self) -> None:
        self.assertRaisesRegex(lockgate.Unreadable, "not JSON", self.screened, {"file": io.StringIO(CARD)})
